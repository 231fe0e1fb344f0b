"""Paced handlers: one task at a time across the fleet, with a pause between them."""

from random import Random
from typing import NamedTuple

from msgspec import Struct

from cronkit.policy.records import Record


class LastStart(Struct, array_like=True):
    """The handler's latest attempt. It is written with the claim, and the task's own lease is the lock."""

    task_key: str
    claimed: int
    pause: int


class NextStart(NamedTuple):
    """When the handler's next attempt may start."""

    at: int = 0
    running_key: str | None = None
    """The task that is running, if one is. Then `at` is its lease's end, and only that task may be taken over."""

    def allows(self, task_key: str, now: int) -> bool:
        return self.at <= now and self.running_key in (None, task_key)


def note_start(task_key: str, pace: tuple[int, int], now: int, random: Random) -> LastStart:
    return LastStart(task_key, now, random.randint(*pace))


def after_pause(last: LastStart, task: Record | None) -> NextStart:
    """`task` is the one that `last` started, unless it is gone. Times are rounded down, so a pause gets 1 ms more."""
    ended = max(last.claimed, task.last.finished if task and task.last else 0)
    return NextStart(ended + last.pause + (last.pause > 0))
