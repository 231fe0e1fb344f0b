"""Generated expressions, compared with croniter wherever the two are meant to agree.

Two of croniter's options remove a difference each: `second_at_beginning`, and `implement_cron_bug`, which is Debian's
rule that both day fields must match if one starts with `*`. The generators avoid the remaining differences, and the
tests at the end state them. Nothing is dropped once generated, so any other disagreement fails.

cronkit itself asks croniter for `W`, `5L` and `#` days, so for those this checks only how the answers are used.
test_properties.py checks the days themselves.
"""

from datetime import UTC, datetime, timedelta
from itertools import islice
from random import Random
from zoneinfo import ZoneInfo

import pytest
from croniter import CroniterBadCronError, croniter

from cronkit.errors import ScheduleError
from cronkit.schedules import parse_schedule

MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
WEEKDAYS = ["sun", "mon", "tue", "wed", "thu", "fri", "sat", "7"]
ZONES_WITHOUT_CHANGES = ["UTC", "Asia/Kathmandu", "Pacific/Honolulu"]
GAPS = [
    ("Europe/Berlin", "2023-03-26T01:00Z"),
    ("America/Havana", "2023-03-12T05:00Z"),  # at midnight
    ("Australia/Lord_Howe", "2023-09-30T15:30Z"),  # half an hour
    ("Pacific/Chatham", "2023-09-23T14:00Z"),  # from 02:45
]
REPEATS = [
    ("Europe/Berlin", "2023-10-29T01:00Z"),
    ("America/Havana", "2023-11-05T05:00Z"),
    ("Australia/Lord_Howe", "2023-04-01T15:00Z"),
    ("Pacific/Chatham", "2023-04-01T14:00Z"),
]


def cronkit_ticks(expr, start, count):
    """The next ticks as ISO text, or none if the date never comes."""
    try:
        schedule = parse_schedule(expr, start.tzinfo.key)
    except ScheduleError as error:
        assert "never comes" in str(error)
        return []
    return [(start := schedule.next_after(start)).isoformat() for _ in range(count)]


def croniter_ticks(expr, start, count):
    ticks = croniter(expr, start, second_at_beginning=True, implement_cron_bug=True, max_years_between_matches=50)
    return [tick.isoformat() for tick in islice(ticks.all_next(datetime), count)]


def assert_same_ticks(expr, start, croniter_expr=None):
    assert cronkit_ticks(expr, start, 6) == croniter_ticks(croniter_expr or expr, start, 6), f"{expr!r} after {start}"


def values(rng, low, high, names=()):
    """A list of values, ranges and steps, with no `*`. Half of the ranges wrap."""

    def word(value):
        return names[value - low] if names and rng.random() < 0.4 else str(value)

    def item():
        start, end = map(word, rng.sample(range(low, high + 1), 2))
        step = rng.randint(1, high - low + 1)
        return rng.choice([start, start, f"{start}-{end}", f"{start}-{end}/{step}", f"{start}/{step}"])

    return ",".join(item() for _ in range(rng.choice([1, 1, 2, 3])))


def starred(rng, size):
    return rng.choice(["*", f"*/{rng.randint(1, size)}"])


def field(rng, low, high, names=()):
    return starred(rng, high - low + 1) if rng.random() < 0.4 else values(rng, low, high, names)


def time_fields(rng):
    """With or without seconds. Half name a single time, so that a few ticks span several dates."""
    highest = rng.choice([(59, 23), (59, 59, 23)])
    single = rng.random() < 0.5
    return " ".join(str(rng.randint(0, high)) if single else field(rng, 0, high) for high in highest)


def any_start(rng):
    start = datetime(1990, 1, 1, tzinfo=UTC) + timedelta(milliseconds=rng.randrange(120 * 365 * 86_400_000))
    return start.astimezone(ZoneInfo(rng.choice(ZONES_WITHOUT_CHANGES)))


def start_before(rng, tz, change):
    start = datetime.fromisoformat(change) - timedelta(seconds=rng.randint(-1800, 7200))
    return start.astimezone(ZoneInfo(tz))


def test_lists_ranges_steps_and_names():
    rng = Random(1)
    for _ in range(1500):
        day = rng.choice([field(rng, 1, 31)] * 4 + ["?", "L", f"{rng.randint(1, 27)},L", str(rng.randint(29, 31))])
        weekday = rng.choice([field(rng, 0, 6, WEEKDAYS)] * 4 + ["*", "?", "7", f"{rng.randint(1, 6)}-7"])
        assert_same_ticks(f"{time_fields(rng)} {day} {field(rng, 1, 12, MONTHS)} {weekday}", any_start(rng))


def test_nearest_last_and_nth_weekdays():
    rng = Random(2)
    for _ in range(100):
        time, month, weekday = time_fields(rng), field(rng, 1, 12, MONTHS), rng.randint(0, 7)
        nths = ",".join(f"{rng.choice(WEEKDAYS)}#{rng.randint(1, 5)}" for _ in range(rng.randint(1, 2)))
        assert_same_ticks(f"{time} {rng.randint(1, 28)}W {month} {starred(rng, 7)}", any_start(rng))
        assert_same_ticks(f"{time} {starred(rng, 4)} {month} {nths}", any_start(rng))
        assert_same_ticks(f"{time} * {month} {weekday}L", any_start(rng), f"{time} * {month} L{weekday}")


@pytest.mark.parametrize(("tz", "change"), GAPS)
def test_clocks_going_forward(tz, change):
    rng = Random(change)
    for _ in range(50):
        hours = ",".join(map(str, rng.sample(range(5), rng.randint(1, 3))))
        assert_same_ticks(f"{values(rng, 0, 59)} {hours} * * *", start_before(rng, tz, change))
        assert_same_ticks(f"{field(rng, 0, 59)} * * * *", start_before(rng, tz, change))


@pytest.mark.parametrize(("tz", "change"), REPEATS)
def test_clocks_going_back(tz, change):
    rng = Random(change)
    for _ in range(50):
        assert_same_ticks(f"{starred(rng, 60)} {field(rng, 0, 23)} * * *", start_before(rng, tz, change))
        assert_same_ticks(f"{field(rng, 0, 59)} {starred(rng, 3)} * * *", start_before(rng, tz, change))


@pytest.mark.parametrize(
    ("expr", "after", "in_cronkit", "in_croniter"),
    [
        # croniter reads a range with equal ends as the whole field.
        ("0 14-14 * * *", "06-01T00:00", "06-01T14:00:00+02:00", "06-01T01:00:00+02:00"),
        # With W, # or a last weekday, croniter needs both day fields to match.
        ("0 0 20W * SAT,MON", "06-01T00:00", "06-03T00:00:00+02:00", "08-21T00:00:00+02:00"),
        ("0 0 9 * MON#2", "06-01T00:00", "06-09T00:00:00+02:00", "10-09T00:00:00+02:00"),
        # croniter ignores a day field with * anywhere in its list. For cronkit, only a leading * is special.
        ("0 0 9,* * MON", "06-01T00:00", "06-02T00:00:00+02:00", "06-05T00:00:00+02:00"),
        # In a month that is too short for a W day, croniter uses the last day.
        ("0 0 31W * *", "06-01T00:00", "07-31T00:00:00+02:00", "06-30T00:00:00+02:00"),
        # croniter runs a fixed time in both passes of a repeated hour.
        ("10 2 * * *", "10-29T02:20", "10-30T02:10:00+01:00", "10-29T02:10:00+01:00"),
        # croniter makes up for a skipped time unless every hour is selected; cronkit does if the time is fixed.
        ("*/20 2 * * *", "03-26T01:50", "03-27T02:00:00+02:00", "03-26T03:00:00+02:00"),
        ("10 0-23 * * *", "03-26T01:50", "03-26T03:00:00+02:00", "03-26T03:10:00+02:00"),
        # When it makes up for a skipped time, croniter keeps the seconds.
        ("40 10 2 * * *", "03-26T01:50", "03-26T03:00:00+02:00", "03-26T03:00:40+02:00"),
    ],
)
def test_where_the_ticks_are_meant_to_differ(expr, after, in_cronkit, in_croniter):
    start = datetime.fromisoformat(f"2023-{after}").replace(tzinfo=ZoneInfo("Europe/Berlin"))
    assert cronkit_ticks(expr, start, 1) == [f"2023-{in_cronkit}"]
    assert croniter_ticks(expr, start, 1) == [f"2023-{in_croniter}"]


@pytest.mark.parametrize(
    "days", ["LW * *", "L-3 * *", "4,20W * *", "* * 2L", "* * MON,WED#2", "* March *", "* * Tuesday"]
)
def test_what_only_cronkit_accepts(days):
    assert parse_schedule(f"0 0 {days}").next_ms(0)
    with pytest.raises(CroniterBadCronError):
        croniter(f"0 0 {days}")


@pytest.mark.parametrize(
    "expr",
    ["*/75 * * * *", "R 4 * * *", "0 0 4 * * * 2040", "0 4 20-L * *", "0 4 W20 * *", "0 4 * * L2", "0 4 * * 1-3#2"],
)
def test_what_only_croniter_accepts(expr):
    assert croniter_ticks(expr, datetime(2023, 1, 1, tzinfo=UTC), 1)
    with pytest.raises(ScheduleError):
        parse_schedule(expr)
