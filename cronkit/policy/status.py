"""What the store's contents mean to an operator. The commands, the metrics and the dashboard all ask here."""

from typing import Literal, NamedTuple

from msgspec.structs import replace

from cronkit.durations import HOUR, MINUTE
from cronkit.policy.records import Record
from cronkit.policy.retention import may_delete_runner
from cronkit.policy.runners import Conflict, Runner
from cronkit.policy.timing import retry_time, wake_at

JobState = Literal["idle", "running", "silent", "retrying", "paused", "inactive"]
Problem = Literal["failed", "overdue", "stuck", "no_runner", "clash"]

OVERDUE_AFTER = MINUTE
MISSED_AFTER = MINUTE
"""A runner's absence for less than this may be a restart."""
FAILED_TASK_COUNTS_FOR = HOUR


def is_recent(runner: Runner, now: int) -> bool:
    return now - runner.seen <= MISSED_AFTER


def clashes_among(runners: list[Runner], now: int) -> list[tuple[Runner, Conflict]]:
    """One for each pair of apps. A runner that runs once is expected back."""
    present = (
        runner for runner in runners if runner.is_live(now) or (runner.once and not may_delete_runner(runner, now))
    )
    found = {(runner.app, one.app): (runner, one) for runner in present for one in runner.conflicts if one.is_clash}
    return list(found.values())


class Fleet(NamedTuple):
    """The runners, at one moment."""

    now: int
    live: dict[str, Runner]
    """By id, in the order that they started."""
    jobs: set[str]
    """Those that a live runner takes."""
    handlers: set[str]
    recent_names: set[str]
    """The jobs and handlers of the runners that are live, or were a moment ago."""
    clashes: list[tuple[Runner, Conflict]]

    def is_clashing(self, name: str) -> bool:
        return bool(self.clashes) and any(name in conflict.names for _, conflict in self.clashes)


class HandlerTally(NamedTuple):
    """One handler's tasks, as the index counts them."""

    pending: int = 0
    running: int = 0
    stuck: int = 0
    failing: int = 0
    """Recurring tasks with a failed run that stands."""
    failed: int = 0
    """One-off tasks that ended so, and are still stored."""
    next_due: int | None = None
    first_lease_end: int | None = None
    last_failed: int | None = None


def next_run_time(record: Record, now: int) -> int | None:
    if record.run and not record.holder:
        time = retry_time(record)
    elif record.triggers and not record.run:
        time = now
    else:
        return None if record.paused else wake_at(replace(record, run=None, triggers=(), kept_until=0))
    return None if time is None else max(time, record.held_until)


def state_of(record: Record, fleet: Fleet) -> JobState:
    has_runner = record.name in fleet.jobs
    if record.holder in fleet.live:
        return "running"
    if record.holder and has_runner:
        return "silent"
    if record.paused:
        return "paused"
    if not has_runner:
        return "inactive"
    return "retrying" if record.run else "idle"


def is_stuck(record: Record) -> bool:
    return record.run is not None and record.run.is_stuck and record.run.holder is not None


def is_failing_task(record: Record) -> bool:
    """It has a failed run, and goes on: on a schedule, or because its key was added again."""
    task = record.task
    return bool(task and not task.end and (record.plan.schedule or task.generation) and record.failure)


def job_problems(record: Record, fleet: Fleet) -> list[Problem]:
    if is_retired(record, fleet):
        return []
    found: list[Problem] = []
    if record.failure:
        found.append("failed")
    if late_by(record, fleet.now) > OVERDUE_AFTER:
        found.append("overdue")
    if is_stuck(record):
        found.append("stuck")
    if record.name not in fleet.recent_names and not (record.paused or record.is_served_once):
        found.append("no_runner")
    if fleet.is_clashing(record.name):
        found.append("clash")
    return found


def has_failed_tasks(tally: HandlerTally, now: int) -> bool:
    return tally.failing > 0 or (tally.last_failed is not None and now - tally.last_failed < FAILED_TASK_COUNTS_FOR)


def handler_problems(name: str, tally: HandlerTally, fleet: Fleet) -> list[Problem]:
    found: list[Problem] = []
    if has_failed_tasks(tally, fleet.now):
        found.append("failed")
    if tally.stuck:
        found.append("stuck")
    due = min((time for time in (tally.next_due, tally.first_lease_end) if time is not None), default=fleet.now)
    if fleet.now - due > OVERDUE_AFTER and name not in fleet.recent_names:
        found.append("no_runner")
    if fleet.is_clashing(name):
        found.append("clash")
    return found


def late_by(record: Record, now: int) -> int:
    """How long ago a runner should have acted on the job, or 0."""
    if record.paused:
        return 0
    # A trigger does not keep the time it was made, and a tick that waited for a run was not late until that ended.
    due = wake_at(replace(record, triggers=()) if record.triggers else record)
    return 0 if due is None else max(now - max(due, record.last.finished if record.last else 0), 0)


def is_retired(record: Record, fleet: Fleet) -> bool:
    """A deploy dropped the job, and no runner of an older one is left."""
    return record.dropped is not None and record.name not in fleet.jobs
