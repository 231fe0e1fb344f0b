"""The dates that the day and month fields select together. A date is a count of days since 1970-01-01."""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import date
from functools import cached_property, lru_cache
from itertools import islice, pairwise

from cronkit.schedules.days import DaysOfMonth, DaysOfWeek, Month, month_of
from cronkit.schedules.fields import MONTH, expand

# The rarest date, 29 February on a given weekday, can take 40 years to return.
LONGEST_WAIT_DAYS = 41 * 366

_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
_SAMPLE_START = date(2000, 1, 1).toordinal() - _EPOCH_ORDINAL
_SAMPLE_SIZE = 50


class Dates:
    def __init__(self, day_of_month: str, month: str, day_of_week: str) -> None:
        day_of_month, day_of_week = ("*" if text == "?" else text for text in (day_of_month, day_of_week))
        self.days_of_month = DaysOfMonth(day_of_month)
        self.months = expand(MONTH, month)
        self.days_of_week = DaysOfWeek(day_of_week)
        self.either_day = not day_of_month.startswith("*") and not day_of_week.startswith("*")
        combine = any if self.either_day else all
        self.all_days = combine((self.days_of_month.selects_all, self.days_of_week.selects_all))
        self._daily = self.all_days and len(self.months) == MONTH.size
        self._days_by_month: dict[Month, list[int]] = {}

    def first_from(self, start: int) -> int | None:
        """The first date at or after `start`, or None if there never is one."""
        if self._daily:
            return start
        give_up = start + LONGEST_WAIT_DAYS
        while start < give_up:
            day_zero, number, month = _locate(start)
            if number in self.months:
                days = self._days_in(month)
                if days and start - day_zero <= days[-1]:
                    return day_zero + days[bisect_left(days, start - day_zero)]
            start = day_zero + month.length + 1
        return None

    def all_from(self, start: int) -> Iterator[int]:
        while (found := self.first_from(start)) is not None:
            yield found
            start = found + 1

    @cached_property
    def shortest_gap(self) -> int:
        """In days, over a fixed sample, so that every replica gets the same answer."""
        return min(later - earlier for earlier, later in pairwise(islice(self.all_from(_SAMPLE_START), _SAMPLE_SIZE)))

    def _days_in(self, month: Month) -> list[int]:
        days = self._days_by_month.get(month)
        if days is None:
            by_number, by_weekday = self.days_of_month.select(month), self.days_of_week.select(month)
            days = sorted(by_number | by_weekday if self.either_day else by_number & by_weekday)
            self._days_by_month[month] = days
        return days


@lru_cache(maxsize=16384)
def read_dates(day_of_month: str, month: str, day_of_week: str) -> Dates:
    """Shared, because schedules mostly differ in their times and zones."""
    return Dates(day_of_month, month, day_of_week)


@lru_cache(maxsize=4096)
def _locate(day: int) -> tuple[int, int, Month]:
    """For the month that holds `day`: the date just before its 1st, its number, and its first weekday and length."""
    found = date.fromordinal(day + _EPOCH_ORDINAL)
    return day - found.day, found.month, month_of(found.year, found.month)
