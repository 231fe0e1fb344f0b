"""Turns a mapping such as `{"hour": {"every": 2}}` into cron text."""

from collections.abc import Mapping
from reprlib import repr as short_repr
from typing import Any

from cronkit.errors import ScheduleError
from cronkit.schedules.fields import DAY_OF_MONTH, DAY_OF_WEEK, HOUR, MINUTE, MONTH, Field

_FIELDS = {"minute": MINUTE, "hour": HOUR, "day_of_month": DAY_OF_MONTH, "month": MONTH, "day_of_week": DAY_OF_WEEK}
_SMALLEST_FIRST = ("minute", "hour", "day_of_week", "day_of_month", "month")
_RANGE_KEYS = {"start", "end", "every"}
_LONGEST_LIST = 100


def mapping_to_text(mapping: Mapping[str, Any]) -> str:
    if not mapping:
        raise ScheduleError("the schedule {} is empty: give a key, as in {'hour': 2}")
    for key in mapping:
        if key not in _FIELDS:
            raise ScheduleError(f"unknown schedule key {short_repr(key)}: use {', '.join(_FIELDS)}")
    texts = {key: _field_text(key, value) for key, value in mapping.items()}
    for key in _SMALLEST_FIRST:
        if key in mapping:
            break
        if key != "day_of_week":
            texts[key] = str(_FIELDS[key].first)
    return " ".join(texts.get(key, "*") for key in _FIELDS)


def _field_text(key: str, value: object) -> str:
    if not isinstance(value, Mapping):
        return _list_text(key, value)
    if value.keys() == {"exact"}:
        return _list_text(key, value["exact"])
    if not value or not value.keys() <= _RANGE_KEYS:
        raise _invalid(key, value)
    return _range_text(_FIELDS[key], {part: _value_text(key, value[part]) for part in value})


def _range_text(field: Field, parts: dict[str, str]) -> str:
    start, step = parts.get("start"), parts.get("every")
    if "end" in parts:
        bounds = f"{start or field.first}-{parts['end']}"
        return f"{bounds}/{step}" if step else bounds
    return f"{start or '*'}/{step or 1}"


def _list_text(key: str, value: object) -> str:
    if isinstance(value, list | tuple | range) and value and not value[_LONGEST_LIST:]:
        return ",".join(_value_text(key, item) for item in value)
    return _value_text(key, value)


def _value_text(key: str, value: object) -> str:
    if isinstance(value, int) and not isinstance(value, bool) and 0 <= value < 10**9:
        return str(int(value))
    if isinstance(value, str) and value.isalnum():
        return value
    raise _invalid(key, value)


def _invalid(key: str, value: object) -> ScheduleError:
    huge = isinstance(value, int) and value.bit_length() > 64  # repr() raises on thousands of digits
    return ScheduleError(
        f"the schedule's {key} cannot be {'so large' if huge else short_repr(value)}: give a whole number from "
        f"{_FIELDS[key].first} to {_FIELDS[key].last}, a list of them, {{'exact': ...}}, "
        "or a mapping with any of 'start', 'end' and 'every'"
    )
