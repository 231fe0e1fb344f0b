"""Keys ordered by time. Jobs tend to share their times, so keys are grouped by them."""

from bisect import bisect_left, bisect_right, insort
from itertools import chain, islice

from cronkit.uptime import NEVER


class TimeQueue:
    def __init__(self) -> None:
        self._times: list[int] = []
        self._keys_at: dict[int, dict[str, None]] = {}
        self._time_of: dict[str, int] = {}

    def put(self, key: str, time: int) -> None:
        if key in self._time_of:
            self.remove(key)
        self._time_of[key] = time
        if (keys := self._keys_at.get(time)) is None:
            keys = self._keys_at[time] = {}
            insort(self._times, time)
        keys[key] = None

    def remove(self, key: str) -> None:
        if (time := self._time_of.pop(key, None)) is not None:
            keys = self._keys_at[time]
            del keys[key]
            if not keys:
                del self._keys_at[time], self._times[bisect_left(self._times, time)]

    def take(self, until: int, most: int) -> list[str]:
        """Remove and return the first keys that are due."""
        taken: list[str] = []
        while self._times and self._times[0] <= until and len(taken) < most:
            keys = self._keys_at[self._times[0]]
            for key in (first := list(islice(keys, most - len(taken)))):
                del keys[key], self._time_of[key]
            taken += first
            if not keys:
                del self._keys_at[self._times.pop(0)]
        return taken

    def peek(self, until: int, most: int | None) -> list[str]:
        """The first keys that are due, which stay in the queue."""
        times = islice(self._times, bisect_right(self._times, until))
        return list(islice(chain.from_iterable(map(self._keys_at.__getitem__, times)), most))

    def first(self) -> float:
        return self._times[0] if self._times else NEVER

    def first_after(self, time: int) -> float:
        index = bisect_right(self._times, time)
        return self._times[index] if index < len(self._times) else NEVER

    def count(self, until: float, most: int) -> int:
        """How many keys are due by then, up to `most`."""
        times = self._times[: min(most, bisect_right(self._times, until))]
        return min(most, sum(len(self._keys_at[time]) for time in times))
