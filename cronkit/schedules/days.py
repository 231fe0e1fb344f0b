"""The two day fields: which days of a given month each selects."""

import re
from datetime import date, datetime
from functools import lru_cache
from typing import NamedTuple

from cronkit.errors import ScheduleError
from cronkit.schedules.fields import DAY_OF_MONTH, DAY_OF_WEEK, expand, read_value

LAST = -1

_FROM_END = re.compile(r"l(?:-(?P<before>[0-9]{1,9}))?(?P<weekday>w)?")
_NEAREST_WEEKDAY = re.compile(r"(?P<day>[0-9]+)w")
_NTH_WEEKDAY = re.compile(r"(?P<weekday>[0-9a-z]+)(?:l|#(?P<nth>[0-9]{1,9}))")


class Month(NamedTuple):
    """All that the day fields need to know about a month. There are only 28 combinations, so answers are cached."""

    first_weekday: int  # 0 is Sunday
    length: int


class MovingDay(NamedTuple):
    """`L`, `L-2`, `LW` or `15W`."""

    day: int  # negative counts from the end: LAST is the last day
    nearest_weekday: bool


class NthWeekday(NamedTuple):
    """`FRI#2` or `5L`."""

    weekday: int
    nth: int  # 1 to 5, or LAST


class DaysOfMonth:
    def __init__(self, text: str) -> None:
        items = {item: _read_moving_day(item) for item in text.split(",")}
        self.moving = [moving for moving in items.values() if moving]
        self.plain = sorted({day for item in items if not items[item] for day in expand(DAY_OF_MONTH, item)})
        self.selects_all = len(self.plain) == DAY_OF_MONTH.size

    def select(self, month: Month) -> set[int]:
        days = {day for day in self.plain if day <= month.length}
        for moving in self.moving:
            day = moving.day if moving.day > 0 else month.length + 1 + moving.day
            if 1 <= day <= month.length:
                days |= _ask_croniter(f"{day}W", "*", month) if moving.nearest_weekday else {day}
        return days


class DaysOfWeek:
    def __init__(self, text: str) -> None:
        items = {item: _read_nth_weekday(item) for item in text.split(",")}
        self.nths = [nth for nth in items.values() if nth]
        self.plain = sorted({day for item in items if not items[item] for day in expand(DAY_OF_WEEK, item)})
        self.selects_all = len(self.plain) == DAY_OF_WEEK.size

    def select(self, month: Month) -> set[int]:
        days = {index + 1 for index in range(month.length) if (month.first_weekday + index) % 7 in self.plain}
        for weekday, nth in self.nths:
            days |= _ask_croniter("*", f"L{weekday}" if nth == LAST else f"{weekday}#{nth}", month)
        return days


@lru_cache(maxsize=4096)
def month_of(year: int, month: int) -> Month:
    first = date(year, month, 1)
    return Month(first.isoweekday() % 7, (date(year + month // 12, month % 12 + 1, 1) - first).days)


@lru_cache(maxsize=4096)
def _ask_croniter(day_of_month: str, day_of_week: str, month: Month) -> frozenset[int]:
    """The day, if any, that one rule selects. Each goes alone, because croniter refuses or ANDs mixtures."""
    from croniter import croniter  # type: ignore[import-untyped]  # too slow to import for schedules without these

    first = next(
        datetime(year, number, 1)
        for year in range(2000, 2028)
        for number in range(1, 13)
        if month_of(year, number) == month
    )
    tick = croniter(f"0 12 {day_of_month} * {day_of_week}", first).get_next(datetime)
    return frozenset([tick.day] if tick.month == first.month else [])


def _read_moving_day(item: str) -> MovingDay | None:
    if match := _NEAREST_WEEKDAY.fullmatch(item):
        return MovingDay(read_value(DAY_OF_MONTH, match["day"]), nearest_weekday=True)
    if match := _FROM_END.fullmatch(item):
        before = int(match["before"] or 0)
        if before > 30:
            raise ScheduleError(f"{item.upper()!r} is before the start of every month: use L-1 to L-30")
        return MovingDay(LAST - before, nearest_weekday=bool(match["weekday"]))
    return None


def _read_nth_weekday(item: str) -> NthWeekday | None:
    match = _NTH_WEEKDAY.fullmatch(item)
    if not match:
        return None
    nth = int(match["nth"] or LAST)
    if nth == 0 or nth > 5:
        raise ScheduleError(f"{item.upper()!r} is in no month: use #1 to #5, or 5L for the last Friday")
    return NthWeekday(read_value(DAY_OF_WEEK, match["weekday"]) % 7, nth)
