"""The fields of a cron expression, and the lists, ranges and steps that they all share."""

import re
from functools import lru_cache
from typing import NamedTuple

from cronkit.errors import ScheduleError

_RANGE = re.compile(r"(?:\*|(?P<start>[0-9a-z]+)(?:-(?P<end>[0-9a-z]+))?)(?:/(?P<step>[0-9]{1,9}))?")
_HASHED_OR_RANDOM = re.compile(r"[hr](?:[(/].*)?")


class Field(NamedTuple):
    name: str
    first: int
    last: int
    size: int
    unit: tuple[int, str]  # one step as a duration, for suggesting `@every`
    names: tuple[str, ...] = ()
    other_forms: str = ""


_MONTH_NAMES = "January February March April May June July August September October November December"
_DAY_NAMES = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday"

SECOND = Field("second", 0, 59, 60, (1, "s"))
MINUTE = Field("minute", 0, 59, 60, (1, "m"))
HOUR = Field("hour", 0, 23, 24, (1, "h"))
DAY_OF_MONTH = Field("day of month", 1, 31, 31, (1, "d"), (), ", L, L-2, LW, 15W")
MONTH = Field("month", 1, 12, 12, (30, "d"), tuple(_MONTH_NAMES.split()), ", JAN to DEC")
DAY_OF_WEEK = Field("day of week", 0, 7, 7, (1, "d"), tuple(_DAY_NAMES.split()), ", SUN to SAT, 5L, FRI#2")


@lru_cache(maxsize=4096)
def expand(field: Field, text: str) -> tuple[int, ...]:
    """The values that a lower-case list such as "1,10-20/5" selects, in order."""
    return tuple(sorted({value for item in text.split(",") for value in _expand_item(field, item)}))


def read_value(field: Field, word: str) -> int:
    """One number, or a name cut to three letters or more."""
    if word.isascii() and word.isdigit() and len(word) < 10 and field.first <= int(word) <= field.last:
        return int(word)
    for value, name in enumerate(field.names, field.first):
        if len(word) >= 3 and name.lower().startswith(word):
            return value
    raise _invalid(field, word)


def _expand_item(field: Field, item: str) -> list[int]:
    if _HASHED_OR_RANDOM.fullmatch(item):
        raise ScheduleError(
            f"{item.upper()!r:.40} is not supported: give a fixed {field.name}, and spread the load with jitter='5m'"
        )
    match = _RANGE.fullmatch(item)
    if not match:
        raise _invalid(field, item)
    start = read_value(field, match["start"]) if match["start"] else field.first
    position = (start - field.first) % field.size
    if match["end"]:
        distance = read_value(field, match["end"]) - start
        length = 1 + (distance if distance >= 0 else distance % field.size)
    else:
        length = 1 if match["start"] and not match["step"] else field.size - position
    step = _read_step(field, match["step"] or "1")
    return [field.first + index % field.size for index in range(position, position + length, step)]


def _read_step(field: Field, digits: str) -> int:
    step = int(digits)
    if step == 0:
        raise ScheduleError(f"the step in the {field.name} field is 0: give one from 1 to {field.size}")
    if step > field.size:
        count, unit = field.unit
        raise ScheduleError(
            f"the step {step} is larger than the {field.name} field, which has {field.size} values: "
            f"use '@every {step * count}{unit}'"
        )
    return step


def _invalid(field: Field, item: str) -> ScheduleError:
    return ScheduleError(
        f"{item!r:.40} is not a valid {field.name}: use {field.first} to {field.last}{field.other_forms}, "
        "or *, a list (1,3), a range (1-5) or a step (*/2)"
    )
