"""What a record means to an operator: its state, its next run, and whether it is failed or overdue."""

from typing import Literal

from msgspec.structs import replace

from cronkit.durations import MINUTE
from cronkit.policy.records import Record
from cronkit.policy.timing import retry_time, wake_at

JobState = Literal["idle", "running", "retrying", "paused", "inactive"]

OVERDUE_AFTER = MINUTE


def next_run_time(record: Record, now: int) -> int | None:
    if record.run and not record.holder:
        return retry_time(record)
    if record.triggers and not record.run:
        return now
    return None if record.paused else wake_at(replace(record, run=None, triggers=(), kept_until=0))


def state_of(record: Record, has_runner: bool) -> JobState:
    if record.holder and has_runner:
        return "running"
    if record.paused:
        return "paused"
    if not has_runner:
        return "inactive"
    return "retrying" if record.run else "idle"


def is_failed(record: Record, has_runner: bool) -> bool:
    return bool(record.last and record.last.ended_run_in_failure) and not is_retired(record, has_runner)


def late_by(record: Record, has_runner: bool, now: int) -> int:
    """How long ago a runner should have acted on the job, or 0."""
    if record.paused or is_retired(record, has_runner):
        return 0
    # A trigger does not keep the time it was made, and a tick that waited for a run was not late until that ended.
    due = wake_at(replace(record, triggers=()))
    return 0 if due is None else max(now - max(due, record.last.finished if record.last else 0), 0)


def is_overdue(record: Record, has_runner: bool, now: int) -> bool:
    return late_by(record, has_runner, now) > OVERDUE_AFTER


def is_retired(record: Record, has_runner: bool) -> bool:
    """A deploy dropped the job, and no runner of an older one is left."""
    return record.dropped is not None and not has_runner
