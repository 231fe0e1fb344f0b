"""What every kind of schedule can answer."""

from abc import ABC, abstractmethod
from datetime import UTC, datetime, timedelta, tzinfo

from cronkit.errors import ScheduleError
from cronkit.schedules.zones import load_zone

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_YEARS = range(1000, 9001)  # leaves room to search within what datetime can hold


class Schedule(ABC):
    """When a job ticks. Names that end in `_ms` count milliseconds, and instants count from the Unix epoch."""

    def __init__(self, text: str, tz: str) -> None:
        self.text = text
        self.tz = tz
        self.zone: tzinfo = load_zone(tz)

    def next_after(self, dt: datetime) -> datetime | None:
        """The first tick later than `dt`, in the schedule's zone. None if the clock does not drive this schedule."""
        if not isinstance(dt, datetime) or dt.utcoffset() is None:
            raise ScheduleError(f"{dt!r:.80} is not a datetime with a zone: give one such as datetime.now(UTC)")
        if dt.year not in _YEARS:
            raise ScheduleError(f"{dt.isoformat()} is out of range: give a year from {_YEARS[0]} to {_YEARS[-1]}")
        tick = self.next_ms((dt - _EPOCH) // _MILLISECOND)
        return None if tick is None else (_EPOCH + tick * _MILLISECOND).astimezone(self.zone)

    def next_ms(self, after_ms: int) -> int | None:
        """The first tick later than `after_ms`. None if the clock does not drive this schedule."""
        return None

    def count_ms(self, after_ms: int, until_ms: int) -> int:
        """How many ticks lie in (after_ms, until_ms]."""
        return 0

    def last_ms(self, after_ms: int, until_ms: int, n: int = 1) -> list[int]:
        """The newest `n` ticks in (after_ms, until_ms], oldest first."""
        return []

    @property
    @abstractmethod
    def interval_ms(self) -> int | None:
        """The shortest gap between ticks, leaving clock changes aside. It does not depend on the current time."""

    @abstractmethod
    def describe(self) -> str:
        """The schedule in plain English, without its zone."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schedule) and (self.text, self.tz) == (other.text, other.tz)

    def __hash__(self) -> int:
        return hash((self.text, self.tz))

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<Schedule {self.text!r} in {self.tz}>"
