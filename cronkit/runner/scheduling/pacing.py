"""Reading and writing when a paced handler last started a task."""

import random

from cronkit.policy.pacing import LastStart, NextStart, after_pause, note_start
from cronkit.policy.records import Record
from cronkit.runner.state.connection import StoreConnection
from cronkit.storage.layout import pace_key, status_label
from cronkit.storage.rows import encode, load_as, new_row
from cronkit.stores import Row, Write

_RUNNING_LOOKED_AT = 8
"""More than one, in case of damaged records."""


def read_next_start(connection: StoreConnection, handler: str) -> tuple[NextStart, Row | None]:
    """With the row that a claim must replace."""
    (row,) = connection.read([pace_key(handler)])
    # The index is asked, since a store that lost data has forgotten the last start but gets the running task back.
    for running in connection.scan(status_label("running", handler), None, None, _RUNNING_LOOKED_AT).rows:
        if (task := load_as(Record, running.body)) and task.run:
            return NextStart(task.run.until, running.key), row
    if row is None or (last := load_as(LastStart, row.body)) is None:
        return NextStart(), row
    (task_row,) = connection.read([last.task_key])
    return after_pause(last, load_as(Record, task_row.body) if task_row else None), row


def start_write(handler: str, old: Row | None, task_key: str, pace: tuple[int, int], now: int) -> Write:
    key = pace_key(handler)
    return Write(key, old, new_row(key, encode(note_start(task_key, pace, now, random.SystemRandom()))))
