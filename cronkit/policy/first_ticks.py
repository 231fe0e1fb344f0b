"""The first tick of a new job or task."""

from cronkit.durations import MINUTE
from cronkit.policy.records import Plan, Record, Task
from cronkit.policy.timing import first_tick, schedule_of
from cronkit.schedules import Between

_LOOK_BACK = MINUTE


def new_job(name: str, plan: Plan, app: str, now: int, *, once: bool) -> Record:
    """A runner that runs `once` is started just after the tick that it is meant for, so it looks back a little."""
    looks_back = once and not isinstance(schedule_of(plan), Between)
    tick = first_tick(plan, now - _LOOK_BACK if looks_back else now)
    return Record(name, plan, tick, changes=1, app=app, is_served_once=once)


def new_task(name: str, plan: Plan, task: Task, at: int | None, delay: int) -> Record:
    return Record(name, plan, first_tick(plan, task.created + delay) if at is None else at, task)
