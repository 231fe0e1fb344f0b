"""What a running job knows about its attempt."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, Protocol

from cronkit.definitions.signal import AbortSignal
from cronkit.errors import UsageError
from cronkit.schedules import parse_schedule

if TYPE_CHECKING:
    import logging

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def moment(ms: int, tz: str = "UTC") -> datetime:
    instant = _EPOCH + timedelta(milliseconds=ms)
    return instant if tz == "UTC" else instant.astimezone(parse_schedule("@manual", tz).zone)


def derive_run_id(namespace: str, key: str, tick: int, generation: int = 0) -> str:
    from uuid import NAMESPACE_OID, uuid5

    return str(uuid5(NAMESPACE_OID, f"cronkit/{namespace}/{key}/{tick}" + (f"/{generation}" if generation else "")))


class AttemptFacts(Protocol):
    key: str
    name: str
    tick: int
    tz: str
    attempt: int
    fence: int
    last_success: int | None


class ContextSource(Protocol):
    """The runner's side of an attempt."""

    @property
    def start(self) -> AttemptFacts: ...
    @property
    def signal(self) -> AbortSignal: ...
    @property
    def run_id(self) -> str: ...
    def report_progress(self, done: float, total: float | None) -> None: ...
    def add_task(self, name: Any, options: dict[str, Any]) -> str: ...


class Context:
    """Passed to a parameter that is named `ctx` or annotated `Context`."""

    __slots__ = ("_source",)

    def __init__(self, source: ContextSource) -> None:
        self._source = source

    @property
    def name(self) -> str:
        """The job's, or the task's handler's."""
        return self._source.start.name

    @property
    def scheduled_at(self) -> datetime:
        """The tick, in the job's zone. It is the same on every retry."""
        return moment(self._source.start.tick, self._source.start.tz)

    @property
    def attempt(self) -> int:
        """From 1."""
        return self._source.start.attempt

    @property
    def run_id(self) -> str:
        """An idempotency key: a UUID that every attempt and manual rerun of this tick shares."""
        return self._source.run_id

    @property
    def fence(self) -> int:
        """Rises with every attempt of the job, even after the store lost its data."""
        return self._source.start.fence

    @property
    def last_success_at(self) -> datetime | None:
        """The tick of the last good run."""
        start = self._source.start
        return None if start.last_success is None else moment(start.last_success, start.tz)

    @property
    def signal(self) -> AbortSignal:
        return self._source.signal

    @property
    def log(self) -> logging.LoggerAdapter[logging.Logger]:
        """The logger `cronkit.job`. Its records carry `job`, `attempt` and `run_id`."""
        import logging

        extra = {"job": self.name, "attempt": self.attempt, "run_id": self.run_id}
        return logging.LoggerAdapter(logging.getLogger("cronkit.job"), extra)

    def progress(self, done: float, total: float | None = None) -> None:
        """Show how far the attempt has come, in `cronkit status` and the dashboard. It is cheap to call."""
        try:
            self._source.report_progress(_amount(done), None if total is None else _amount(total))
        except (TypeError, ValueError, OverflowError):
            raise UsageError(f"progress({done!r:.40}, {total!r:.40}): give finite numbers of zero or more") from None

    def add_task(self, name: Any = None, **options: Any) -> str:
        """Like `app.tasks.add`, but a retry of this run adds no second copy.

        In a task, the name, arguments and tags default to its own.
        """
        return self._source.add_task(name, options)

    def __repr__(self) -> str:
        return f"<Context {self.name!r} at {self.scheduled_at.isoformat()}, attempt {self.attempt}>"


def _amount(value: float) -> float:
    if not 0 <= value < float("inf"):
        raise ValueError(value)
    return float(value)
