"""When things are due, as plain functions of a record."""

from functools import lru_cache
from hashlib import blake2b

from cronkit.durations import SECOND
from cronkit.policy.records import Plan, Record
from cronkit.schedules import Between, Schedule, parse_schedule

CLOCK_SLACK = SECOND
"""How far apart two readings of the store's clock may be."""


@lru_cache(maxsize=16384)
def schedule_of(plan: Plan) -> Schedule | None:
    return None if plan.schedule is None else parse_schedule(plan.schedule, plan.tz)


def first_tick(plan: Plan, after: int) -> int | None:
    schedule = schedule_of(plan)
    if schedule is None or isinstance(schedule, Between):
        return after
    return schedule.next_ms(after)


def fresh_tick(record: Record, now: int) -> int | None:
    """The plan's first tick from now on, and never one that is already accounted for."""
    tick = first_tick(record.plan, max(now, record.last_tick))
    return None if tick is None else max(tick, record.last_tick + 1)


def draw(record: Record, salt: int, below: int) -> int:
    """A number that looks random, and is the same on every replica."""
    seed = f"{record.task.id if record.task else record.name} {salt}".encode()
    return int.from_bytes(blake2b(seed, digest_size=8).digest()) % below


def start_time(record: Record, tick: int) -> int:
    """The tick plus its jitter, which stays under the schedule's interval so that ticks keep their order."""
    if not record.plan.jitter:
        return tick
    schedule = schedule_of(record.plan)
    interval = schedule.interval_ms if schedule and not isinstance(schedule, Between) else None
    return tick + draw(record, tick, min(record.plan.jitter, interval or record.plan.jitter))


def next_tick_time(record: Record) -> int | None:
    """When the next tick comes. During a run, only a schedule that follows the clock has one."""
    if record.next_tick is None or (record.run and isinstance(schedule_of(record.plan), Between | None)):
        return None
    return start_time(record, record.next_tick)


def retry_time(record: Record) -> int | None:
    """When the waiting run may go on. A pause holds it, unless someone asked for a run."""
    run = record.run
    if run is None or (record.paused and not run.manual and not record.triggers):
        return None
    return run.until


def wake_at(record: Record) -> int | None:
    """When any runner should next look at the record: its tick, its retry, or its lease's end."""
    run = record.run
    if run and run.holder:
        return run.until
    soonest = next_tick_time(record)
    if run:
        other = retry_time(record)
    elif record.triggers:
        other = 0
    elif record.due_ticks:
        other = start_time(record, record.due_ticks[0])
    else:
        other = record.queued
    if soonest is None or (other is not None and other < soonest):
        soonest = other
    return None if soonest is None else max(soonest, record.held_until, record.kept_until)
