"""Storing new tasks, so that neither a key nor a repeated `ctx.add_task` call gives two."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

from cronkit.errors import Aborted
from cronkit.policy import decide
from cronkit.policy.events import Replace
from cronkit.policy.first_ticks import new_task
from cronkit.policy.records import Plan, Task
from cronkit.policy.retention import KEPT_FOR
from cronkit.policy.steering import cancellation_of
from cronkit.storage.layout import TASK, origin_key, unique_key
from cronkit.storage.notices import notice_of
from cronkit.storage.pointers import follow, id_in, is_unfinished, point
from cronkit.storage.rows import Change, batches, change, load
from cronkit.storage.task_ids import new_ids
from cronkit.stores import BATCH, BATCH_BYTES, Row, Store, Write

UNOWNED_ORIGINS = "origins"
"""Pointers of calls that met an existing task, by when. That task does not list them, so they go by age."""

_MOST_ROWS_PER_TASK = 3
_DELETED_AT_ONCE = 16
_TAG_BYTES = 1024
"""Filing a task under a tag costs a store about as much as this much of a body."""


class NewTask(Struct, gc=False):
    """A task that has been checked, and still lacks its id and the store's time."""

    name: str
    args: bytes
    plan: Plan
    at: int | None
    delay: int | None
    tags: dict[str, list[str]] | None
    key: str | None
    keep: bool
    origin: str | None = None


class Adder(NamedTuple):
    """The attempt of a task, which is adding others."""

    key: str
    fence: int


def add_tasks(store: Store, new_tasks: list[NewTask], adder: Adder | None = None) -> list[str]:
    """Store the tasks as if one after another, and return their ids."""
    now, adders_row = _look(store, adder)
    most = BATCH // _MOST_ROWS_PER_TASK if any(new.key or new.origin for new in new_tasks) else BATCH - bool(adder)
    ids: list[str] = []
    for batch in batches(new_tasks, _weight, most):
        for part in _with_distinct_keys(batch):
            while part:
                added = _try_to_add(store, part, now, adders_row)
                ids += added
                if part := part[len(added) :]:
                    now, adders_row = _look(store, adder)
    return ids


def _look(store: Store, adder: Adder | None) -> tuple[int, Row | None]:
    """The store's time, and the row of the task that is adding."""
    stamp, rows = store.read([adder.key] if adder else [])
    row = next(iter(rows), None)
    if adder and row and (reason := cancellation_of(load(row).record, adder.fence)) is not None:
        raise Aborted(f"This task has been cancelled ({reason}), so it can add no more tasks.")
    return int(stamp.now), row


def _weight(new: NewTask) -> int:
    return len(new.args) + (sum(map(len, new.tags.values())) * _TAG_BYTES if new.tags else 0)


def _with_distinct_keys(new_tasks: list[NewTask]) -> Iterator[list[NewTask]]:
    start = 0
    seen: set[tuple[str, str]] = set()
    for index, new in enumerate(new_tasks):
        if new.key:
            if (new.name, new.key) in seen:
                yield new_tasks[start:index]
                start, seen = index, set()
            seen.add((new.name, new.key))
    yield new_tasks[start:]


def _pointer_keys(new_tasks: Iterable[NewTask]) -> Iterator[str]:
    for new in new_tasks:
        if new.key:
            yield unique_key(new.name, new.key)
        if new.origin:
            yield origin_key(new.origin)


def _try_to_add(store: Store, new_tasks: list[NewTask], now: int, adders_row: Row | None) -> list[str]:
    """The ids of as many of the first tasks as one swap can take. There are none if another writer got there first."""
    found = follow(store, _pointer_keys(new_tasks))
    ids: list[str] = []
    changes: list[Change] = []
    pointers: list[Write] = []
    replaced_bytes = 0
    for new, task_id in zip(new_tasks, new_ids(len(new_tasks), now), strict=True):
        if replaced_bytes >= BATCH_BYTES:
            break
        if new.origin and (earlier := found.get(origin_key(new.origin))):
            ids.append(id_in(earlier[0]))
            continue
        task = Task(task_id, new.args, now, new.tags, new.key, new.origin)
        task.is_untimed = new.at is None and new.delay is None and new.plan.schedule is None
        record = new_task(new.name, new.plan, task, new.at, new.delay or 0)
        key = new.key and unique_key(new.name, new.key)
        pointer, owner = found.get(key, (None, None)) if key else (None, None)
        origin_labels: tuple[tuple[str, int], ...] = ()
        if pointer and owner and is_unfinished(owner):
            task_id, origin_labels = id_in(pointer), ((UNOWNED_ORIGINS, now),)
            by_itself = adders_row is not None and adders_row.key == owner.row.key
            if by_itself and owner.row != adders_row:
                return []  # It may have been cancelled since.
            if decision := decide(owner.record, Replace(record, new.keep, new.delay is not None, by_itself), now):
                changes.append(change(owner.row.key, owner.row, decision.record))
                replaced_bytes += len(owner.row.body) + len(owner.row.labels) * _TAG_BYTES
        else:
            changes.append(change(TASK + task_id, None, record))
            if key:
                pointers.append(point(key, pointer, task_id))
        if new.origin:
            pointers.append(point(origin_key(new.origin), None, task_id, origin_labels))
            if origin_labels:
                _delete_old_origins(store, now)
        ids.append(task_id)
    writes = [item.write for item in changes] + pointers
    if writes and adders_row and all(write.key != adders_row.key for write in writes):
        writes.append(Write(adders_row.key, adders_row, adders_row))  # Refused if it has been cancelled since.
    return [] if writes and store.swap(writes, notice=notice_of(changes), atomic=True)[1] else ids


def _delete_old_origins(store: Store, now: int) -> None:
    if rows := store.scan(UNOWNED_ORIGINS, until=now - KEPT_FOR, limit=_DELETED_AT_ONCE).rows:
        store.swap([Write(row.key, row, None) for row in rows])
