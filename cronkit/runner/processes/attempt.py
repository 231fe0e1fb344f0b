"""The coordinator's view of an attempt that it runs."""

import psutil

from cronkit.policy.leases import stop_margin
from cronkit.policy.outcomes import StopRequest
from cronkit.policy.records import Record, RunState
from cronkit.runner.processes.handle import Worker
from cronkit.uptime import NEVER
from cronkit.worker.capture import Capture
from cronkit.worker.protocol import Done, Spec, Start


class ActiveAttempt:
    """Its times are uptimes, in milliseconds. The defaults are on the class, because a burst makes thousands."""

    # Set by `Supervisor`.
    worker: Worker
    started: float
    timeout_at = NEVER
    stop_request: StopRequest | None = None
    answer_by = NEVER
    """When the coordinator stops waiting for the worker to act on the request."""
    kill_at = NEVER
    """When its time to stop by itself is up."""
    ignores_stop = False
    is_urgent = False
    """Neighbours that can be run again are killed with it, rather than waited for."""
    lock_is_lost = False
    was_disturbed = False
    """The coordinator has signalled its subprocesses, which its worker does not know."""
    detached: tuple[psutil.Process, ...] = ()
    output: Capture | None = None
    done: Done | None = None
    has_result = False
    """Its result has been passed on to be stored. Only its leftovers remain."""
    wanted_at = NEVER
    """When its leftovers must make way."""
    is_needed = False
    """That is for another attempt."""
    awaits_exit = False
    """It is over once its worker is gone."""
    store_at = NEVER
    """When its result stops waiting for that."""

    # Set by `Leases`.
    deadline: float
    """Its code must have stopped by then, unless the lease is renewed."""
    renew_at: float
    renew_exactly = is_stuck = False
    progress: tuple[float, float | None] | None = None

    def __init__(self, key: str, spec: Spec, record: Record, run: RunState) -> None:
        self.key, self.spec, self.lease, self.margin = key, spec, run.lease, stop_margin(run.lease)
        task = record.task
        self.start = Start(
            key, record.name, run.tick, record.plan.tz, run.attempt, run.fence, record.last_success, run.retries_used
        )
        if task:
            self.start.args, self.start.tags = run.inputs or (task.args, task.tags)
            self.start.generation = run.generation
