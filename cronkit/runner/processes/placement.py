"""Which workers an attempt may go to."""

from typing import NamedTuple

from cronkit.durations import HOUR, SECOND
from cronkit.policy.timing import schedule_of
from cronkit.worker.protocol import Spec

FREQUENT = 2
"""The first rank of jobs that run more than once an hour."""
TASK_RANK = 4


class Placement(NamedTuple):
    rank: int
    """The lowest gets a process to itself first."""
    wants_own: bool
    group: str | None
    """Attempts share a worker only within their group. With none, they wait for a process to themselves."""
    is_isolated: bool = False


HOOKS = Placement(0, False, "hooks")


def placement_of(spec: Spec, lease: int, *, alone: bool = False) -> Placement:
    plan, rank = spec.plan, TASK_RANK
    if plan:
        interval = schedule.interval_ms if (schedule := schedule_of(plan)) else None
        rank = FREQUENT * (interval is not None and interval < HOUR) + (spec.backoff is not None)
    if alone or spec.isolate or (plan and not spec.is_async and (spec.timeout or plan.overlap == "replace")):
        return Placement(rank, True, None, spec.isolate)
    # Tasks stay apart from jobs, so that a backlog cannot take a job's share of the GIL. The end of a lease or of a
    # timeout kills the worker, so neighbours have similar ones, and either all of them can be run again or none can.
    traits = "jobs" if plan else "tasks", _size(lease), spec.timeout and _size(spec.timeout), spec.backoff is not None
    return Placement(rank, plan is not None, str(traits))


def _size(duration: int) -> int:
    """The same within a factor of four: for 10 s to 40 s, for 40 s to 160 s, and so on."""
    return ((duration * 16 // (10 * SECOND)).bit_length() + 1) // 2
