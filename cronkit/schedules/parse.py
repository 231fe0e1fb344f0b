"""Picks the kind of schedule that an expression stands for."""

from collections.abc import Mapping
from functools import lru_cache
from reprlib import repr as short_repr
from typing import Any, TypeAlias

from cronkit.errors import ScheduleError
from cronkit.schedules.base import Schedule
from cronkit.schedules.cron import Cron
from cronkit.schedules.intervals import Between, Every, Manual
from cronkit.schedules.mapping import mapping_to_text
from cronkit.schedules.zones import load_zone

ScheduleLike: TypeAlias = str | Mapping[str, Any] | Schedule

_LONGEST_TEXT = 1000
_ZERO_WIDTH_SPACES = dict.fromkeys([0x200B, 0x2060, 0xFEFF], " ")  # str.split() does not know these
_SHORTHANDS = {
    "@yearly": "0 0 0 1 1 *",
    "@annually": "0 0 0 1 1 *",
    "@monthly": "0 0 0 1 * *",
    "@weekly": "0 0 0 * * 0",
    "@daily": "0 0 0 * * *",
    "@midnight": "0 0 0 * * *",
    "@hourly": "0 0 * * * *",
}


def parse_schedule(expr: ScheduleLike, tz: str = "UTC") -> Schedule:
    """Read cron text, an `@` form or a mapping, or move a schedule to the zone `tz`. Raises ScheduleError."""
    if not isinstance(tz, str):
        raise ScheduleError(f"the time zone is {short_repr(tz)}: give its IANA name as text, such as 'Europe/Paris'")
    text = _to_text(expr)
    if len(text) > _LONGEST_TEXT:
        raise ScheduleError(f"schedule {text[:40]!r}... is too long: keep it within {_LONGEST_TEXT} characters")
    if not text.isascii():
        text = text.translate(_ZERO_WIDTH_SPACES)
    return _parse_text(" ".join(text.split()), tz)


def _to_text(expr: object) -> str:
    if isinstance(expr, str):
        return expr
    if isinstance(expr, Schedule):
        return expr.text
    if isinstance(expr, Mapping):
        return mapping_to_text(expr)
    raise ScheduleError(
        f"the schedule is {short_repr(expr)}: give text such as '0 2 * * *' or '@every 90s', a mapping, or between(...)"
    )


@lru_cache(maxsize=131072)
def _parse_text(text: str, tz: str) -> Schedule:
    load_zone(tz)  # first, so that a bad zone is not reported as a bad expression
    words = text.lower().split()
    try:
        return _parse_at_form(text, tz, words) if text.startswith("@") else Cron(text, tz, _six_fields(words))
    except ScheduleError as error:
        raise ScheduleError(f"schedule {text!r:.120}: {error}") from None


def _six_fields(words: list[str]) -> list[str]:
    if words and words[0].startswith(("tz=", "cron_tz=")):
        raise ScheduleError("a zone cannot be part of the text: pass it as tz")
    if len(words) == 7:
        raise ScheduleError("it has 7 fields, and years are not supported: drop the last field")
    if len(words) not in (5, 6):
        raise ScheduleError(
            f"it needs 5 fields, not {len(words)}: give minute, hour, day of month, month and day of week, "
            "as in '0 2 * * *' (or 6, with seconds first), or a form such as '@daily' or '@every 90s'"
        )
    return words if len(words) == 6 else ["0", *words]


def _parse_at_form(text: str, tz: str, words: list[str]) -> Schedule:
    match words:
        case [name] if name in _SHORTHANDS:
            return Cron(text, tz, _SHORTHANDS[name].split())
        case ["@manual"]:
            return Manual(text, tz)
        case ["@every", *period]:
            return Every(text, tz, " ".join(period))
        case ["@between", low, high]:
            return Between(low, high, tz)
        case ["@reboot", *_]:
            raise ScheduleError("a fleet has no single boot: use @app.on('startup') to run code when a runner starts")
    raise ScheduleError(f"unknown form: use {', '.join(_SHORTHANDS)}, @manual, '@every 90s' or '@between 3s 8s'")
