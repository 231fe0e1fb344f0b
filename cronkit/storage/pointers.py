"""Rows that lead from a task's key, or from the call that added it, to its id."""

from collections.abc import Iterable

from cronkit.storage.access import read_all
from cronkit.storage.layout import TASK
from cronkit.storage.rows import Stored, load, new_row
from cronkit.storage.task_ids import is_task_id
from cronkit.stores import Row, Store, Write


def point(key: str, old: Row | None, task_id: str, labels: tuple[tuple[str, int], ...] = ()) -> Write:
    return Write(key, old, new_row(key, task_id.encode(), labels))


def id_in(pointer: Row) -> str:
    return pointer.body.decode(errors="replace")


def read_tasks(store: Store, ids: Iterable[str]) -> dict[str, Stored]:
    """Those that exist, by id."""
    rows = read_all(store, [TASK + task_id for task_id in ids if is_task_id(task_id)])
    return {row.key.removeprefix(TASK): load(row) for row in rows if row}


def follow(store: Store, keys: Iterable[str]) -> dict[str, tuple[Row, Stored | None]]:
    """The pointers that exist, each with its task if that still exists."""
    pointers = [row for row in read_all(store, keys) if row]
    tasks = read_tasks(store, map(id_in, pointers))
    return {pointer.key: (pointer, tasks.get(id_in(pointer))) for pointer in pointers}


def is_unfinished(stored: Stored) -> bool:
    return stored.record.task_status in ("pending", "running")
