"""Time zones by IANA name."""

from datetime import UTC, tzinfo
from functools import lru_cache

from cronkit.errors import ScheduleError

# Files in the system's zone directory that stand for the machine's own settings.
_MACHINE_ZONES = ("localtime", "posixrules")
_LONGEST_NAME = 64


@lru_cache(maxsize=1024)
def load_zone(name: str) -> tzinfo:
    if name == "UTC":
        return UTC
    from zoneinfo import ZoneInfo  # slow to import; it falls back on the tzdata package

    if len(name) > _LONGEST_NAME or name.lower().rpartition("/")[2] in _MACHINE_ZONES:
        raise _unknown_zone(name)
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError, ImportError, TypeError):
        raise _unknown_zone(name) from None


def _unknown_zone(name: str) -> ScheduleError:
    from difflib import get_close_matches
    from zoneinfo import available_timezones

    zones = sorted(available_timezones().difference(_MACHINE_ZONES))
    spellings = {zone.rpartition("/")[2].lower(): zone for zone in zones} | {zone.lower(): zone for zone in zones}
    matches = get_close_matches(name[:_LONGEST_NAME].strip().lower(), spellings, n=1, cutoff=0.75)
    fix = f"did you mean {spellings[matches[0]]!r}?" if matches else "give an IANA name such as 'Europe/Paris' or 'UTC'"
    return ScheduleError(f"unknown time zone {name!r:.80}: {fix}")
