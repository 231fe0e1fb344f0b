"""Which tick a run that is asked for by time belongs to. Any other time would get a run id of its own."""

from collections.abc import Iterable

from cronkit.durations import DAY
from cronkit.policy.records import Entry
from cronkit.schedules import Schedule

_LOOKED_BACK = 50 * 365 * DAY


def has_fixed_ticks(schedule: Schedule, now: int) -> bool:
    return schedule.next_ms(now) is not None


def is_past_tick(schedule: Schedule, history: Iterable[Entry], time: int, now: int) -> bool:
    return (time <= now and schedule.next_ms(time - 1) == time) or any(entry.tick == time for entry in history)


def ticks_in(schedule: Schedule, history: Iterable[Entry], start: int, end: int) -> set[int]:
    """Some of those from `start` to just before `end`. The history counts too, as the schedule may have changed."""
    ticks = {entry.tick for entry in history if start <= entry.tick < end and not entry.manual}
    ticks.update(schedule.last_ms(start - 1, end - 1, 2))
    return ticks


def nearest_ticks(schedule: Schedule, time: int, now: int) -> list[int]:
    """Of those that have passed: the one on each side of `time`, or else the last two."""
    after = schedule.next_ms(time - 1)
    until = now if after is None else min(after, now)
    return schedule.last_ms(max(until - _LOOKED_BACK, 0), until, 2)
