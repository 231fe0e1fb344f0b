"""A cron expression in plain English."""

from collections.abc import Sequence

from cronkit.schedules.dates import Dates
from cronkit.schedules.days import LAST, DaysOfMonth, DaysOfWeek, MovingDay
from cronkit.schedules.english import listed, ordinal, ranged, runs
from cronkit.schedules.fields import DAY_OF_WEEK, HOUR, MINUTE, MONTH, SECOND, Field
from cronkit.schedules.times import Times

_MOST_LISTED = 4


def describe_cron(times: Times, dates: Dates) -> str:
    days = _dates(dates)
    if times.count <= _MOST_LISTED:
        when = f"at {listed(_clock(times.at(index)) for index in range(times.count))}"
        days = days or "every day"
        return f"{when} {days}" if days.startswith(("on ", "every ")) else f"{when}, {days}"
    return f"{_frequent_times(times)}, {days}" if days else _frequent_times(times)


def _frequent_times(times: Times) -> str:
    hour_step = _step(times.hours)
    if len(times.seconds) == len(times.minutes) == 1:
        first, last = times.at(0), times.at(times.count - 1)
        if not hour_step:
            return f"at {listed(_clock(times.at(index)) for index in range(times.count))}"
        if first == 0 and _fills(HOUR, times.hours):
            return _every(hour_step, HOUR)
        if len(times.hours) < HOUR.size:
            return f"{_every(hour_step, HOUR)} from {_clock(first)} to {_clock(last)}"
    within_hour = _within_hour(times)
    if len(times.hours) == HOUR.size:
        return within_hour if _fills(MINUTE, times.minutes) else f"{within_hour} of every hour"
    if _fills(HOUR, times.hours) and len(times.hours) > _MOST_LISTED:
        return f"{within_hour} of every {ordinal(hour_step)} hour"
    return f"{within_hour} {listed(f'from {run[0]:02}:00 to {run[-1]:02}:59' for run in runs(times.hours))}"


def _within_hour(times: Times) -> str:
    if times.seconds == (0,):
        return _values(MINUTE, times.minutes)
    seconds = _values(SECOND, times.seconds)
    if len(times.minutes) == MINUTE.size:
        return seconds if _fills(SECOND, times.seconds) else f"{seconds} of every minute"
    if _fills(MINUTE, times.minutes):
        return f"{seconds} of every {ordinal(_step(times.minutes))} minute"
    return f"{seconds} of {_numbered(MINUTE, times.minutes)}"


def _values(field: Field, values: Sequence[int]) -> str:
    step = _step(values)
    if _fills(field, values):
        return _every(step, field)
    if step and len(values) > _MOST_LISTED:
        return f"{_every(step, field)} from {field.name} {values[0]} to {values[-1]}"
    return f"at {_numbered(field, values)}"


def _dates(dates: Dates) -> str:
    """Empty for a schedule that runs every day."""
    all_months = len(dates.months) == MONTH.size
    months = "the month" if all_months else listed(ranged(dates.months, lambda month: MONTH.names[month - 1]))
    in_months = "" if all_months else f" in {months}"
    if dates.all_days:
        return in_months and f"every day{in_months}"
    weekdays = "" if dates.days_of_week.selects_all else _weekdays(dates.days_of_week)
    if dates.days_of_month.selects_all:
        if dates.days_of_week.nths:
            return f"on {weekdays} of {months}"
        return f"{weekdays}{in_months}" if " to " in weekdays else f"on {weekdays}{in_months}"
    days = f"on {_days_of_month(dates.days_of_month)} of {months}"
    if not weekdays:
        return days
    return f"{days} and on {weekdays}{in_months}" if dates.either_day else f"{days}, but only on {weekdays}"


def _weekdays(days: DaysOfWeek) -> str:
    monday_first = sorted(day or 7 for day in days.plain)
    nths = (f"the {'last' if nth == LAST else ordinal(nth)} {DAY_OF_WEEK.names[day]}" for day, nth in days.nths)
    return listed([*ranged(monday_first, lambda day: DAY_OF_WEEK.names[day % 7]), *nths])


def _days_of_month(days: DaysOfMonth) -> str:
    step = _step(days.plain)
    if step > 1 and len(days.plain) > _MOST_LISTED:
        plain = [f"every {ordinal(step)} day from the {ordinal(days.plain[0])} to the {ordinal(days.plain[-1])}"]
    else:
        plain = ranged(days.plain, lambda day: f"the {ordinal(day)}")
    return listed([*plain, *map(_moving_day, days.moving)])


def _moving_day(moving: MovingDay) -> str:
    if moving.day == LAST:
        return "the last weekday" if moving.nearest_weekday else "the last day"
    day = f"the {ordinal(moving.day)}" if moving.day > 0 else f"the {ordinal(-moving.day)}-to-last day"
    return f"the weekday nearest {day}" if moving.nearest_weekday else day


def _step(values: Sequence[int]) -> int:
    """The distance between values that are evenly spaced, else 0."""
    steps = {values[index] - values[index - 1] for index in range(1, len(values))}
    return steps.pop() if len(steps) == 1 else 0


def _fills(field: Field, values: Sequence[int]) -> bool:
    """Whether the values start at zero and keep their rhythm when the field wraps."""
    return values[0] == 0 and _step(values) * len(values) == field.size


def _every(step: int, field: Field) -> str:
    return f"every {field.name}" if step == 1 else f"every {step} {field.name}s"


def _numbered(field: Field, values: Sequence[int]) -> str:
    return f"{field.name}{'s' if len(values) > 1 else ''} {listed(ranged(values))}"


def _clock(time: int) -> str:
    return f"{time // 3600:02}:{time // 60 % 60:02}:{time % 60:02}".removesuffix(":00")
