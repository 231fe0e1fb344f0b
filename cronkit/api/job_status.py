"""What a job's record means to a person."""

from functools import lru_cache

from msgspec.structs import replace

from cronkit.api.results import Attempt, JobState, JobStatus, Running, moment_or_none
from cronkit.durations import MINUTE
from cronkit.policy.records import Record
from cronkit.policy.timing import retry_time, wake_at
from cronkit.schedules import parse_schedule

OVERDUE_AFTER = MINUTE


def job_status(record: Record, has_runner: bool, now: int) -> JobStatus:
    schedule = record.plan.schedule or "@manual"
    return JobStatus(
        name=record.name,
        schedule=schedule,
        tz=record.plan.tz,
        description=_in_words(schedule),
        state=state_of(record, has_runner),
        next_run_at=None if _is_retired(record, has_runner) else moment_or_none(next_run_time(record, now)),
        last_success_at=moment_or_none(record.last_success),
        skipped=record.skipped,
        missed=record.missed,
        last_run=Attempt.of(record.last) if record.last else None,
        running=Running.of(record.run),
        triggers=len(record.triggers),
        paused=record.paused,
        has_runner=has_runner,
        dropped_at=moment_or_none(record.dropped),
        overdue=is_overdue(record, has_runner, now),
        failed=is_failed(record, has_runner),
    )


def next_run_time(record: Record, now: int) -> int | None:
    if record.run and not record.holder:
        return retry_time(record)
    if record.triggers and not record.run:
        return now
    return None if record.paused else wake_at(replace(record, run=None, triggers=()))


def state_of(record: Record, has_runner: bool) -> JobState:
    if record.holder and has_runner:
        return "running"
    if record.paused:
        return "paused"
    if not has_runner:
        return "inactive"
    return "retrying" if record.run else "idle"


def is_failed(record: Record, has_runner: bool) -> bool:
    return bool(record.last and record.last.ended_run_in_failure) and not _is_retired(record, has_runner)


def is_overdue(record: Record, has_runner: bool, now: int) -> bool:
    if record.paused or _is_retired(record, has_runner):
        return False
    # A trigger does not keep the time it was made, and a tick that waited for a run was not late until that ended.
    due = wake_at(replace(record, triggers=()))
    return due is not None and now - max(due, record.last.finished if record.last else 0) > OVERDUE_AFTER


def _is_retired(record: Record, has_runner: bool) -> bool:
    return record.dropped is not None and not has_runner


@lru_cache(maxsize=4096)
def _in_words(schedule: str) -> str:
    return parse_schedule(schedule).describe()
