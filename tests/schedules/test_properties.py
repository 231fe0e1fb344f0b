"""Generated schedules, checked against a slow reading that shares no code with the real one."""

import calendar
from datetime import UTC, date, datetime, timedelta
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cronkit.errors import ScheduleError
from cronkit.schedules import parse_schedule

seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))

MINUTE = timedelta(minutes=1)
CLOCK_CHANGES = [
    ("America/New_York", "2024-03-10T07:00Z"),
    ("America/New_York", "2024-11-03T06:00Z"),
    ("Europe/Dublin", "2024-10-27T01:00Z"),  # its winter time is the "daylight" one
    ("Australia/Lord_Howe", "2024-04-06T15:00Z"),  # half an hour
    ("Australia/Lord_Howe", "2024-10-05T15:30Z"),
    ("America/Sao_Paulo", "2018-02-18T02:00Z"),  # at midnight
    ("America/Sao_Paulo", "2018-11-04T03:00Z"),
    ("Pacific/Apia", "2011-12-30T10:00Z"),  # a whole day skipped
    ("Pacific/Kwajalein", "1969-09-30T13:00Z"),  # 23 hours repeated
    ("Antarctica/Troll", "2024-10-27T01:00Z"),  # two hours
    ("America/St_Johns", "2006-10-29T02:31Z"),  # from 00:01 back into yesterday
    ("Africa/Tunis", "2005-09-30T00:00Z"),  # on the edge of a cached block of spans
]


def field(low, high):
    """Pairs of a field's text and the values that it stands for."""
    every = list(range(low, high + 1))
    value, step = st.integers(low, high), st.integers(1, len(every))

    def walk(start, end, step):
        return f"{start}-{end}/{step}", (every * 2)[start - low : (every * 2).index(end, start - low) + 1 : step]

    item = st.one_of(
        value.map(lambda value: (str(value), [value])),
        step.map(lambda step: (f"*/{step}", every[::step])),
        st.builds(walk, value, value, st.just(1) | step),
        st.builds(lambda start, step: (f"{start}/{step}", every[start - low :: step]), value, step),
    )
    return st.just(("*", every)) | st.lists(item, min_size=1, max_size=3).map(join)


def join(items):
    return ",".join(text for text, _ in items), sorted({value for _, values in items for value in values})


def to_ms(instant):
    return round(instant.timestamp() * 1000)


@cache
def clock_readings(tz, change):
    """What the wall clock shows at each minute of the three days around a change."""
    middle = datetime.fromisoformat(change)
    instants = [middle + minutes * MINUTE for minutes in range(-2160, 2160)]
    readings = [(to_ms(instant), instant.astimezone(ZoneInfo(tz)).replace(tzinfo=None)) for instant in instants]
    assert readings[2160][1] - readings[2159][1] != MINUTE
    return readings


def watch_the_clock(readings, seconds, matches, fixed_time):
    ticks = set()
    latest = readings[0][1] - MINUTE
    for instant, wall in readings:
        if matches(wall) and (wall > latest or not fixed_time):
            ticks.update(instant + second * 1000 for second in seconds)
        while latest < wall:
            latest += MINUTE
            if fixed_time and latest < wall and matches(latest):
                ticks.add(instant)
    return sorted(ticks)


def check_against(schedule, ticks, after, until, n):
    inside = [tick for tick in ticks if after < tick <= until]
    assert schedule.count_ms(after, until) == len(inside)
    assert schedule.last_ms(after, until, n) == inside[-n:]
    for asked, expected in zip([after, *inside], [tick for tick in ticks if tick > after][:150], strict=False):
        assert schedule.next_ms(asked) == expected


@pytest.mark.parametrize(("tz", "change"), CLOCK_CHANGES)
@settings(seeded, max_examples=40)
@given(
    second=st.sampled_from([("0", [0]), ("59", [59]), ("*/30", [0, 30])]),
    minute=field(0, 59),
    hour=st.just(("22-3", [22, 23, 0, 1, 2, 3])) | field(0, 23),
    weekday=field(0, 6),
    edges=st.lists(st.sampled_from([-1000, -1, 0, 1, 1000]) | st.integers(-(10**8), 10**8), min_size=2, max_size=2),
    n=st.integers(1, 200),
)
def test_ticks_around_a_clock_change(tz, change, second, minute, hour, weekday, edges, n):
    def matches(wall):
        return wall.hour in hour[1] and wall.minute in minute[1] and wall.isoweekday() % 7 in weekday[1]

    schedule = parse_schedule(f"{second[0]} {minute[0]} {hour[0]} * * {weekday[0]}", tz)
    readings = clock_readings(tz, change)
    ticks = watch_the_clock(readings, second[1], matches, fixed_time="*" not in (minute[0][0], hour[0][0]))
    middle = to_ms(datetime.fromisoformat(change))
    check_against(schedule, ticks, middle + min(edges), middle + max(edges), n)
    check_against(schedule, ticks, readings[0][0], readings[-1][0], len(ticks) + 1)


def month_length(day):
    return calendar.monthrange(day.year, day.month)[1]


def is_nearest_weekday(day, target):
    if abs(day.day - target) > 2 or not 1 <= target <= month_length(day):
        return False
    weekdays = [number for number in range(1, month_length(day) + 1) if day.replace(day=number).weekday() < 5]
    return day.day == min(weekdays, key=lambda number: abs(number - target))


day_of_month_rule = st.one_of(
    field(1, 31).map(lambda field: (field[0], lambda day: day.day in field[1])),
    st.just(("L", lambda day: day.day == month_length(day))),
    st.just(("LW", lambda day: is_nearest_weekday(day, month_length(day)))),
    st.integers(1, 30).map(lambda back: (f"L-{back}", lambda day: day.day == month_length(day) - back)),
    st.integers(1, 31).map(lambda target: (f"{target}W", lambda day: is_nearest_weekday(day, target))),
)
day_of_week_rule = st.one_of(
    field(0, 6).map(lambda field: (field[0], lambda day: day.isoweekday() % 7 in field[1])),
    st.integers(1, 7).map(
        lambda it: (f"{it}L", lambda day: day.isoweekday() == it and day.day + 7 > month_length(day))
    ),
    st.builds(
        lambda it, nth: (f"{it}#{nth}", lambda day: day.isoweekday() == it and (day.day + 6) // 7 == nth),
        st.integers(1, 7),
        st.integers(1, 5),
    ),
)


@settings(seeded, max_examples=200)
@given(
    by_number=st.lists(day_of_month_rule, min_size=1, max_size=2),
    month=field(1, 12),
    by_weekday=st.lists(day_of_week_rule, min_size=1, max_size=2),
    start=st.dates(date(1960, 1, 1), date(2110, 1, 1)),
    tz=st.sampled_from(["UTC", "Europe/Paris", "Australia/Lord_Howe"]),
    n=st.integers(1, 40),
)
def test_dates_over_two_years(by_number, month, by_weekday, start, tz, n):
    texts = [",".join(text for text, _ in rules) for rules in (by_number, by_weekday)]
    combine = all if any(text.startswith("*") for text in texts) else any

    def noon(day):
        return to_ms(datetime(day.year, day.month, day.day, 12, tzinfo=ZoneInfo(tz)))

    days = [start + timedelta(days) for days in range(740)]
    ticks = [
        noon(day)
        for day in days
        if day.month in month[1] and combine(any(test(day) for _, test in rules) for rules in (by_number, by_weekday))
    ]
    try:
        schedule = parse_schedule(f"0 12 {texts[0]} {month[0]} {texts[1]}", tz)
    except ScheduleError as error:
        assert "never comes" in str(error)
        assert not ticks
    else:
        check_against(schedule, ticks, noon(days[0]) - 1, noon(days[-1]), n)
        assert schedule.describe().startswith("at 12:00")


@seeded
@given(second=field(0, 59), minute=field(0, 59), hour=field(0, 23))
def test_times_of_day_and_their_shortest_gap(second, minute, hour):
    schedule = parse_schedule(f"{second[0]} {minute[0]} {hour[0]} * * *")
    ticks = [(h * 3600 + m * 60 + s) * 1000 for h in hour[1] for m in minute[1] for s in second[1]]
    check_against(schedule, ticks, 12_345_678, 76_543_210, 100)
    assert schedule.interval_ms == min(b - a for a, b in pairwise([*ticks, ticks[0] + 86_400_000]))
    assert schedule.describe().startswith(("at ", "every "))


@seeded
@given(period=st.integers(1, 500), after=st.integers(-2000, 2000), until=st.integers(-2000, 2000), n=st.integers(1, 9))
def test_every(period, after, until, n):
    ticks = [instant for instant in range(-3000, 3000) if instant % period == 0]
    check_against(parse_schedule(f"@every {period}ms"), ticks, after, until, n)


@settings(seeded, max_examples=300)
@given(st.lists(st.just("*") | st.text("0123*/-,?#LWHfri@²", min_size=1, max_size=4), min_size=5, max_size=6))
def test_any_text_either_ticks_or_is_refused(words):
    try:
        schedule = parse_schedule(" ".join(words))
    except ScheduleError:
        return
    assert schedule.next_after(datetime(2025, 1, 1, tzinfo=UTC))
