"""Schedules that need no calendar: `@every`, `@between` and `@manual`."""

from cronkit.durations import Duration, format_ms, to_ms
from cronkit.errors import ScheduleError, UsageError
from cronkit.schedules.base import Schedule
from cronkit.schedules.english import duration_in_words


class Every(Schedule):
    """Ticks at the multiples of a period since the Unix epoch, so replicas agree and restarts do not reset it."""

    def __init__(self, text: str, tz: str, period: Duration) -> None:
        super().__init__(text, tz)
        self._period_ms = _read_duration(period, "the period")
        if not self._period_ms:
            raise ScheduleError("the period must be at least 1ms, as in '@every 90s'")

    def next_ms(self, after_ms: int) -> int:
        return (after_ms // self._period_ms + 1) * self._period_ms

    def count_ms(self, after_ms: int, until_ms: int) -> int:
        return len(self._ticks(after_ms, until_ms))

    def last_ms(self, after_ms: int, until_ms: int, n: int = 1) -> list[int]:
        return list(self._ticks(after_ms, until_ms)[-n:]) if n > 0 else []

    @property
    def interval_ms(self) -> int:
        return self._period_ms

    def describe(self) -> str:
        words = duration_in_words(self._period_ms)
        return f"every {words.removeprefix('1 ') if words.count(' ') == 1 else words}"

    def _ticks(self, after_ms: int, until_ms: int) -> range:
        return range(self.next_ms(after_ms), until_ms + 1, self._period_ms)


class Between(Schedule):
    """A random pause after each run ends. It has no ticks of its own: the runner draws each pause."""

    def __init__(self, low: Duration, high: Duration, tz: str = "UTC") -> None:
        self.low_ms = _read_duration(low, "the shortest pause")
        self.high_ms = _read_duration(high, "the longest pause")
        shortest, longest = format_ms(self.low_ms), format_ms(self.high_ms)
        if self.low_ms > self.high_ms:
            raise ScheduleError(f"{shortest} is longer than {longest}: write between({longest!r}, {shortest!r})")
        if not self.high_ms:
            raise ScheduleError("the longest pause is 0s: give at least 1ms, as in between('0s', '8s')")
        super().__init__(f"@between {shortest} {longest}", tz)

    @property
    def interval_ms(self) -> int:
        return self.low_ms

    def describe(self) -> str:
        bounds = map(duration_in_words, sorted({self.low_ms, self.high_ms}))
        return f"{' to '.join(bounds)} after each run ends"


class Manual(Schedule):
    """Never ticks."""

    @property
    def interval_ms(self) -> None:
        return None

    def describe(self) -> str:
        return "only when triggered"


def between(low: Duration, high: Duration) -> Between:
    """Run at once, then again after a random pause of `low` to `high` each time a run ends."""
    return Between(low, high)


def _read_duration(value: Duration, what: str) -> int:
    try:
        return to_ms(value, what)
    except UsageError as error:
        raise ScheduleError(str(error)) from None
