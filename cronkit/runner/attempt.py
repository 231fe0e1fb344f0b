"""The coordinator's view of an attempt that it runs."""

from typing import NamedTuple

from cronkit.durations import SECOND
from cronkit.policy.records import Outcome, Record, Run
from cronkit.runner.clock import NEVER
from cronkit.runner.messages import Done, Duty, Start
from cronkit.runner.workers import Worker

RENEWALS_PER_LEASE = 5


class Cause(NamedTuple):
    """Why, and since when, an attempt is being stopped."""

    status: Outcome
    reason: str
    since: float
    force_at: float


class Attempt:
    """Its times are uptimes, in milliseconds."""

    # Most attempts never change these, and a burst makes thousands.
    cause: Cause | None = None
    stubborn = False
    """It was asked to stop, and has had its time."""
    disowned = False
    """The lock is no longer this runner's."""
    progress: tuple[float, float | None] | None = None
    done: Done | None = None
    timeout_at = NEVER
    renew_exactly = False

    worker: Worker
    started: float
    renew_at: float
    deadline: float
    """Its code must have stopped by then, unless the lease is renewed."""

    def __init__(self, key: str, duty: Duty, record: Record, run: Run) -> None:
        self.key, self.duty, self.lease = key, duty, run.lease
        self.margin = min(SECOND, run.lease // 5)
        task = record.task
        self.start = Start(
            key, record.name, run.tick, record.plan.tz, run.attempt, run.fence, record.last_success, run.retries_used
        )
        if task:
            self.start.args, self.start.tags = task.args, task.tags
