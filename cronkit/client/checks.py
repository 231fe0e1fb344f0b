"""Checks on the plain values that calls are given."""

import reprlib
from datetime import UTC, datetime, timedelta

from cronkit.errors import UsageError

LONGEST_REASON = 1000

_EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)
_LATEST = datetime(9000, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


def brief(value: object) -> str:
    """A full `repr` of nested containers may never end."""
    return (reprlib.repr(value) if isinstance(value, dict | list | tuple | set | frozenset) else repr(value))[:80]


def instant_ms(value: object, what: str) -> int:
    if not isinstance(value, datetime):
        raise UsageError(f"{what} is {value!r:.80}: give a datetime with a zone, such as datetime.now(UTC)")
    if value.utcoffset() is None:
        raise UsageError(f"{what} is {value.isoformat()}, a naive datetime: give it a time zone, as in tzinfo=UTC")
    if not _EARLIEST <= value < _LATEST:
        raise UsageError(f"{what} is {value.isoformat()}: give a year from {_EARLIEST.year} to {_LATEST.year - 1}")
    return datetime.__sub__(value, _EARLIEST) // _MILLISECOND  # pendulum's own subtraction rounds.


def check_text(value: object, what: str, longest: int) -> str:
    if not isinstance(value, str) or not 1 <= len(value) <= longest:
        raise UsageError(f"{what} is {brief(value)}: give text of 1 to {longest:,} characters")
    try:
        return value.encode().decode()  # Also makes plain text of a subclass, which could not be stored.
    except UnicodeError:
        raise UsageError(f"{what} is {value!r:.80}: give valid Unicode text") from None


def check_count(value: object, what: str, most: int) -> None:
    if type(value) is not int or not 1 <= value <= most:
        raise UsageError(f"{what} is {value!r:.80}: give a whole number from 1 to {most:,}")
