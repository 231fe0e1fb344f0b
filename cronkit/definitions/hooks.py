"""What hooks are told."""

from datetime import datetime
from typing import Literal, NamedTuple

EventName = Literal["startup", "shutdown", "start", "success", "retry", "failure", "recovery", "stuck", "skip", "miss"]


class Event(NamedTuple):
    """Passed to a hook that takes a parameter. For `startup` and `shutdown`, only `event` is set."""

    event: EventName
    name: str = ""
    """The job's, or the task's handler's."""
    scheduled_at: datetime | None = None
    run_id: str | None = None
    task_id: str | None = None
    attempt: int = 0
    status: str | None = None
    error: str | None = None
    """For `skip` and `miss`, the reason."""
    duration: float | None = None
    """In seconds."""
    retry_at: datetime | None = None
    count: int = 1  # type: ignore[assignment]
    """For `skip` and `miss`, how many ticks."""
    traceback: str | None = None
    """For `retry` and `failure`, if the attempt raised."""
    consecutive_failures: int = 0
    """How many runs in a row have failed. For `recovery`, how many had."""
