"""A cron expression in a zone. Times here are whole seconds; a wall time counts from 1970 on the zone's clock."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice, takewhile

from cronkit.durations import SECOND
from cronkit.errors import ScheduleError
from cronkit.schedules.base import Schedule
from cronkit.schedules.dates import LONGEST_WAIT_DAYS, read_dates
from cronkit.schedules.describe import describe_cron
from cronkit.schedules.spans import DAY_SECONDS, Span, span_at, spans_backwards
from cronkit.schedules.times import Times

# Fixed, so that whether a schedule is accepted does not depend on the day it is declared.
_PROBE_MS = 1_800_000_000_000


class Cron(Schedule):
    """Clock changes follow Debian's cron.

    A job at a fixed time runs once: at the end of a gap, and in the first pass of a repeat.
    Any other job follows the clock as it reads.
    """

    def __init__(self, text: str, tz: str, fields: list[str]) -> None:
        super().__init__(text, tz)
        second, minute, hour, day_of_month, month, day_of_week = fields
        self._times = Times(second, minute, hour)
        self._dates = read_dates(day_of_month, month, day_of_week)
        self._fixed_time = not minute.startswith("*") and not hour.startswith("*")
        self._last_answer = (0, 0)  # one tuple, so that threads never see half of an update
        if self.next_ms(_PROBE_MS) is None:
            raise ScheduleError(
                "that date never comes: pick a day that the month has, or L for its last day"
                if self._dates.first_from(0) is None
                else f"a clock change in {tz} always skips that time: pick another hour, or a fixed minute"
            )

    def next_ms(self, after_ms: int) -> int | None:
        asked_ms, tick_ms = self._last_answer
        if asked_ms <= after_ms < tick_ms:
            return tick_ms
        tick = self._first_tick_from(after_ms // SECOND + 1)
        if tick is None:
            return None
        self._last_answer = (after_ms, tick * SECOND)
        return tick * SECOND

    def count_ms(self, after_ms: int, until_ms: int) -> int:
        return sum(len(indexes) for _, indexes in self._batches_backwards(after_ms, until_ms))

    def last_ms(self, after_ms: int, until_ms: int, n: int = 1) -> list[int]:
        newest_first = (
            (midnight + self._times.at(index)) * SECOND
            for midnight, indexes in self._batches_backwards(after_ms, until_ms)
            for index in reversed(indexes)
        )
        return list(islice(newest_first, max(n, 0)))[::-1]

    @cached_property
    def interval_ms(self) -> int:
        return self._times.shortest_gap(self._dates.shortest_gap) * SECOND

    def describe(self) -> str:
        return describe_cron(self._times, self._dates)

    def _first_tick_from(self, start: int) -> int | None:
        give_up = start + LONGEST_WAIT_DAYS * DAY_SECONDS
        while start < give_up:
            span = span_at(self.zone, start)
            if start == span.start and self._makes_up_for_gap(span):
                return start
            if not self._skips_repeated_times(span):
                wall = self._first_wall_time_from(start + span.offset)
                if wall is None:
                    return None
                if wall - span.offset < span.stop:
                    return wall - span.offset
            start = span.stop
        return None

    def _first_wall_time_from(self, start: int) -> int | None:
        today = start // DAY_SECONDS
        index = self._times.count_before(start % DAY_SECONDS)
        day = self._dates.first_from(today if index < self._times.count else today + 1)
        return None if day is None else day * DAY_SECONDS + self._times.at(index if day == today else 0)

    def _batches_backwards(self, after_ms: int, until_ms: int) -> Iterator[tuple[int, range]]:
        """The ticks in (after_ms, until_ms], a day at a time: an instant, and the indexes of the times to add to it."""
        start, stop = after_ms // SECOND + 1, until_ms // SECOND + 1
        for span in spans_backwards(self.zone, start, stop):
            if start <= span.start and self._makes_up_for_gap(span):
                yield from self._days_backwards(span.start + 1, min(stop, span.stop), span.offset)
                yield span.start - self._times.at(0), range(1)  # a batch of one, placed on the gap's end
            elif not self._skips_repeated_times(span):
                yield from self._days_backwards(max(start, span.start), min(stop, span.stop), span.offset)

    def _days_backwards(self, start: int, stop: int, offset: int) -> Iterator[tuple[int, range]]:
        first_day, first_time = divmod(start + offset, DAY_SECONDS)
        last_day, last_time = divmod(stop + offset, DAY_SECONDS)
        for day in reversed(list(takewhile(lambda day: day <= last_day, self._dates.all_from(first_day)))):
            low = self._times.count_before(first_time) if day == first_day else 0
            high = self._times.count_before(last_time) if day == last_day else self._times.count
            yield day * DAY_SECONDS - offset, range(low, high)

    def _makes_up_for_gap(self, span: Span) -> bool:
        if not (self._fixed_time and span.skipped):
            return False
        gap_end = span.start + span.offset
        wall = self._first_wall_time_from(gap_end - span.skipped)
        return wall is not None and wall < gap_end

    def _skips_repeated_times(self, span: Span) -> bool:
        return self._fixed_time and span.repeated
