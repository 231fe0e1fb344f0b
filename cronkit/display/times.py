"""Times as people type and read them."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime

from cronkit.durations import span
from cronkit.errors import UsageError
from cronkit.schedules import parse_schedule


def read_time(text: str, what: str, tz: str) -> datetime:
    """An ISO 8601 time. With no offset it is in `tz`, and in the first pass of an hour that repeats."""
    import pendulum

    zone = parse_schedule("@manual", tz).zone
    try:
        # pendulum would read 1230 as a year, and 12:30 as today by this machine's calendar.
        parsed = pendulum.parse(text.strip(), tz=None) if re.match(r"\s*\d{4}-\d\d-\d\d", text) else None
        if not isinstance(parsed, datetime):
            raise ValueError(text)
        written = datetime.fromisoformat(parsed.isoformat())
        instant = (written if written.tzinfo else written.replace(tzinfo=zone)).astimezone(UTC)
        exists = written.tzinfo or instant.astimezone(zone).replace(tzinfo=None) == written
    except (ValueError, TypeError, OverflowError):
        raise UsageError(
            f"{what} is {text!r:.80}: give a date and time such as '2030-01-31 02:00' or 2030-01-31T02:00:00Z"
        ) from None
    if not exists:
        raise UsageError(f"{what} is {text!r}, which the clocks in {tz} skip: give another time, or add an offset")
    return instant


def read_time_or_date(text: str, what: str, tz: str) -> date:
    with suppress(ValueError):
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text.strip()):
            return date.fromisoformat(text.strip())
    return read_time(text, what, tz)


def clock(instant: datetime, tz: str = "UTC") -> str:
    return f"{instant.astimezone(parse_schedule('@manual', tz).zone):%a %Y-%m-%d %H:%M:%S %Z}"


def in_words(instant: datetime, now: datetime) -> str:
    """Such as "in 3 hours"."""
    import pendulum

    gap = pendulum.instance(now).diff(pendulum.instance(instant))
    words = pendulum.format_diff(gap, absolute=True, locale="en")
    return f"in {words}" if instant > now else f"{words} ago"


def relative(instant: datetime | None, now: datetime) -> str:
    if instant is None:
        return "-"
    seconds = round((instant - now).total_seconds())
    if not seconds:
        return "now"
    return f"in {span(seconds)}" if seconds > 0 else f"{span(-seconds)} ago"


def in_full(instant: datetime | None, now: datetime, tz: str = "UTC") -> str | None:
    return f"{clock(instant, tz)} ({relative(instant, now)})" if instant else None
