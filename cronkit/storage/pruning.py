"""Deleting finished tasks, with everything that hangs on them."""

from contextlib import suppress

from cronkit.errors import DamagedRecord
from cronkit.storage.access import read_all
from cronkit.storage.layout import log_key, origin_key, unique_key
from cronkit.storage.rows import batches, load
from cronkit.stores import BATCH, Place, Row, Store, Write

_ROWS_PER_TASK = 4


def prune_page(store: Store, label: str, until: int, start: Place | None = None) -> tuple[int, Place | None]:
    """Delete one page of the tasks that ended by `until`. Return how many, and where to go on if there are more."""
    count = 0
    while True:
        page = store.scan(label, start=start, until=until, limit=BATCH // _ROWS_PER_TASK)
        for part in batches(_with_side_rows(store, page.rows), lambda rows: sum(len(row.body) for row in rows)):
            if store.swap([Write(row.key, row, None) for rows in part for row in rows], atomic=True)[1]:
                break
            count += len(part)
        else:
            return count, page.next if page.next and page.next[0] <= until else None


def _with_side_rows(store: Store, rows: list[Row]) -> list[list[Row]]:
    """Each finished task's row, with its log and the pointers that lead to it."""
    tasks: list[tuple[Row, bytes, list[str]]] = []
    for row in rows:
        with suppress(DamagedRecord):
            record = load(row).record
            if (task := record.task) and task.end:
                pointers = [unique_key(record.name, task.key)] if task.key is not None else []
                tasks.append((row, task.id.encode(), pointers + ([origin_key(task.origin)] if task.origin else [])))
    keys = {key for row, _, pointers in tasks for key in (log_key(row.key), *pointers)}
    sides = {side.key: side for side in read_all(store, keys) if side}
    groups = []
    for row, task_id, pointers in tasks:
        # A key's pointer may have passed to a newer task.
        own = [key for key in pointers if key in sides and sides[key].body == task_id]
        groups.append([row, *(sides[key] for key in (log_key(row.key), *own) if key in sides)])
    return groups
