"""Paced handlers: one task at a time across the fleet, with a pause between them."""

import random
from typing import NamedTuple

from msgspec import Struct

from cronkit.ledger.layout import pace_key, status_label
from cronkit.ledger.rows import encode, load_as, new_row
from cronkit.policy.records import Record
from cronkit.runner.link import Link
from cronkit.stores import Row, Write

_RUNNING_LOOKED_AT = 8
"""More than one, in case of damaged records."""


class Turn(Struct, array_like=True):
    """The handler's latest attempt. It is written with the claim, and the task's own lease is the lock."""

    task_key: str
    claimed: int
    pause: int


class Gate(NamedTuple):
    key: str
    row: Row | None
    opens: int
    """While a task runs, its lease's end."""
    occupant: str | None = None

    def enter(self, task_key: str, pace: tuple[int, int], now: int) -> Write:
        turn = Turn(task_key, now, random.SystemRandom().randint(*pace))
        return Write(self.key, self.row, new_row(self.key, encode(turn)))


def read_gate(link: Link, handler: str) -> Gate:
    key = pace_key(handler)
    (row,) = link.read([key])
    # Not the last turn's task, since a store that lost data has forgotten the turn but gets the running task back.
    for running in link.scan(status_label("running", handler), None, None, _RUNNING_LOOKED_AT).rows:
        if (task := load_as(Record, running.body)) and task.run:
            return Gate(key, row, task.run.until, running.key)
    if row is None or (turn := load_as(Turn, row.body)) is None:
        return Gate(key, row, 0)
    (task_row,) = link.read([turn.task_key])
    task = load_as(Record, task_row.body) if task_row else None
    ended = max(turn.claimed, task.last.finished if task and task.last else 0)
    return Gate(key, row, ended + turn.pause + (turn.pause > 0))
