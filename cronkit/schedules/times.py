"""The times of day that the hour, minute and second fields select."""

from bisect import bisect_left
from itertools import pairwise

from cronkit.schedules.fields import HOUR, MINUTE, SECOND, expand


class Times:
    """A sorted sequence of seconds since midnight. It is computed, because it can have 86,400 entries."""

    __slots__ = ("_per_hour", "_per_minute", "count", "hours", "minutes", "seconds")

    def __init__(self, second: str, minute: str, hour: str) -> None:
        self.seconds = expand(SECOND, second)
        self.minutes = expand(MINUTE, minute)
        self.hours = expand(HOUR, hour)
        self._per_minute = len(self.seconds)
        self._per_hour = len(self.minutes) * self._per_minute
        self.count = len(self.hours) * self._per_hour

    def at(self, index: int) -> int:
        return (
            self.hours[index // self._per_hour] * 3600
            + self.minutes[index % self._per_hour // self._per_minute] * 60
            + self.seconds[index % self._per_minute]
        )

    def count_before(self, time: int) -> int:
        """Also the index of the first entry at or after `time`."""
        hour, minute = time // 3600, time // 60 % 60
        count = bisect_left(self.hours, hour) * self._per_hour
        if hour in self.hours:
            count += bisect_left(self.minutes, minute) * self._per_minute
            if minute in self.minutes:
                count += bisect_left(self.seconds, time % 60)
        return count

    def shortest_gap(self, days_apart: int) -> int:
        """In seconds, where the nearest two dates are `days_apart`."""
        gaps = []
        spread = 0  # from the first entry to the last, within one of the current unit
        for values, unit in ((self.seconds, 1), (self.minutes, 60), (self.hours, 3600), ((0, days_apart), 86400)):
            gaps += [(later - earlier) * unit - spread for earlier, later in pairwise(values)]
            spread += (values[-1] - values[0]) * unit
        return min(gaps)
