"""What the calls about tasks return. Times are aware and in UTC."""

from datetime import datetime
from typing import Any, Self

import msgspec
from msgspec import Struct

from cronkit.client.results import Attempt, Running, moment_or_none
from cronkit.definitions.context import moment
from cronkit.policy.records import Record, TaskStatus
from cronkit.policy.status import Fleet, is_failing_task, next_run_time


class TaskInfo(Struct, frozen=True, kw_only=True):
    id: str
    name: str
    """Its handler's."""
    status: TaskStatus
    args: dict[str, Any]
    key: str | None
    tags: dict[str, str | list[str]]
    """A tag with one value has it as text."""
    cron: str | None
    """None for a one-off task."""
    tz: str
    created_at: datetime
    next_run_at: datetime | None
    finished_at: datetime | None
    cancel_reason: str | None
    running: Running | None
    attempts: list[Attempt]
    """Oldest first, with ticks that did not run among them."""
    result: Any
    """The newest attempt's."""
    error: str | None
    """The newest attempt's."""
    has_runner: bool
    """A live runner has the handler."""
    failing: bool
    """It recurs, and has a failed run with no later success."""

    @classmethod
    def of(cls, record: Record, fleet: Fleet) -> Self:
        task = record.task
        assert task
        attempts = [Attempt.of(entry) for entry in (*task.attempts, record.not_run) if entry]
        newest = next((one for one in reversed(attempts) if one.attempt), None)
        return cls(
            id=task.id,
            name=record.name,
            status=record.task_status,
            args=msgspec.json.decode(task.args),
            key=task.key,
            tags={name: values[0] if len(values) == 1 else values for name, values in (task.tags or {}).items()},
            cron=record.plan.schedule,
            tz=record.plan.tz,
            created_at=moment(task.created),
            next_run_at=moment_or_none(next_run_time(record, fleet.now)),
            finished_at=moment(task.ended) if task.end else None,
            cancel_reason=task.cancel_reason,
            running=Running.of(record.run, fleet),
            attempts=attempts,
            result=newest.result if newest else None,
            error=newest.error if newest else None,
            has_runner=record.name in fleet.handlers,
            failing=is_failing_task(record),
        )


class TaskPage(Struct, frozen=True):
    tasks: list[TaskInfo]
    cursor: str | None
    """Gets the next page, with the same filters. None on the last."""
