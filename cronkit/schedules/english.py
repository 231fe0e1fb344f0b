"""Lists, ordinals and durations in English."""

import re
from collections.abc import Callable, Iterable, Sequence

from cronkit.durations import format_ms

_UNIT_NAMES = {"d": "day", "h": "hour", "m": "minute", "s": "second", "ms": "millisecond"}


def listed(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def runs(values: Iterable[int]) -> list[range]:
    """Sorted values, grouped where they are consecutive."""
    found: list[range] = []
    for value in values:
        start = found.pop().start if found and found[-1].stop == value else value
        found.append(range(start, value + 1))
    return found


def ranged(values: Sequence[int], name: Callable[[int], str] = str) -> list[str]:
    """A phrase for each value, with three or more in a row as "1 to 5"."""
    phrases: list[str] = []
    for run in runs(values):
        phrases += [f"{name(run[0])} to {name(run[-1])}"] if len(run) > 2 else map(name, run)
    return phrases


def ordinal(number: int) -> str:
    suffix = "th" if number in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"


def duration_in_words(ms: int) -> str:
    parts = re.findall(r"(\d+)(\D+)", format_ms(ms))
    return " ".join(f"{count} {_UNIT_NAMES[unit]}{'' if count == '1' else 's'}" for count, unit in parts)
