"""Durations as users write them, and as cronkit keeps them: whole milliseconds."""

import re
from datetime import timedelta

from cronkit.errors import UsageError

Duration = float | timedelta | str

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
LONGEST = 100 * 365 * DAY

_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1}
_NUMBER = r"(?:[0-9]{1,15}(?:\.[0-9]{1,15})?|\.[0-9]{1,15})"
_PART = rf"({_NUMBER})\s*(ms|[wdhms])\s*"


def to_ms(value: Duration, what: str = "duration") -> int:
    """Read seconds, a timedelta or text such as "1h30m". `what` names the value in the error."""
    ms = _read(value)
    if ms is None or not 0 <= ms <= LONGEST:
        raise UsageError(
            f"{what} is {value!r:.80}: give a number of seconds, a timedelta, or text such as "
            '"90s", "1h30m" or "250ms", from zero to 100 years'
        )
    return round(ms)


def _read(value: object) -> float | None:
    if isinstance(value, timedelta):
        return value.total_seconds() * SECOND
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value * SECOND
    if not isinstance(value, str):
        return None
    text = value.strip().lower()
    if re.fullmatch(_NUMBER, text):
        return float(text) * SECOND
    if re.fullmatch(f"(?:{_PART}){{1,6}}", text):
        return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))
    return None


def format_ms(ms: int) -> str:
    """Exact text that `to_ms` reads back: 5400000 is "1h30m"."""
    parts = []
    for unit in ("d", "h", "m", "s", "ms"):
        count, ms = divmod(ms, _UNITS[unit])
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts) or "0s"


def span(seconds: float) -> str:
    """For people to read: the two largest units at most."""
    ms = round(seconds * SECOND)
    if SECOND <= ms < 10 * SECOND:
        return f"{round(ms / SECOND, 1):g}s"
    steps = ((10 * DAY, DAY), (10 * HOUR, HOUR), (10 * MINUTE, MINUTE), (SECOND, SECOND), (0, 1))
    step = next(step for least, step in steps if ms >= least)
    return format_ms(ms - ms % step) if ms else "<1ms"
