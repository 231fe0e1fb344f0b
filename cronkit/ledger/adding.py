"""Storing new tasks, so that neither a key nor a repeated `ctx.add_task` call gives two."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from cronkit.ledger.fleet import store_time
from cronkit.ledger.layout import KEPT_FOR, TASK, origin_key, unique_key
from cronkit.ledger.notices import notice_of
from cronkit.ledger.pointers import follow, id_in, is_unfinished, point
from cronkit.ledger.rows import Change, batches, change
from cronkit.ledger.task_ids import new_ids
from cronkit.policy import decide
from cronkit.policy.events import Replace
from cronkit.policy.records import Plan, Record, Task
from cronkit.policy.timing import first_tick
from cronkit.stores import BATCH, BATCH_BYTES, Store, Write

LOOSE_ORIGINS = "origins"
"""Pointers of calls that met an existing task, by when. That task does not list them, so they go by age."""

_MOST_ROWS_PER_TASK = 3
_SWEPT_AT_ONCE = 16
_TAG_BYTES = 1024
"""Filing a task under a tag costs a store about as much as this much of a body."""


class Draft(Struct, gc=False):
    """A task that has been checked, and still lacks its id and the store's time."""

    name: str
    args: bytes
    plan: Plan
    at: int | None
    delay: int
    tags: dict[str, list[str]] | None
    key: str | None
    keep: bool
    origin: str | None = None


def add_tasks(store: Store, drafts: list[Draft]) -> list[str]:
    """Store the drafts as if one after another, and return their ids."""
    now = store_time(store)
    most = BATCH // _MOST_ROWS_PER_TASK if any(draft.key or draft.origin for draft in drafts) else BATCH
    ids: list[str] = []
    for batch in batches(drafts, _weight, most):
        for part in _with_distinct_keys(batch):
            while part:
                added = _try_to_add(store, part, now)
                ids += added
                if part := part[len(added) :]:
                    now = store_time(store)
    return ids


def _weight(draft: Draft) -> int:
    return len(draft.args) + (sum(map(len, draft.tags.values())) * _TAG_BYTES if draft.tags else 0)


def _with_distinct_keys(drafts: list[Draft]) -> Iterator[list[Draft]]:
    start = 0
    seen: set[tuple[str, str]] = set()
    for index, draft in enumerate(drafts):
        if draft.key:
            if (draft.name, draft.key) in seen:
                yield drafts[start:index]
                start, seen = index, set()
            seen.add((draft.name, draft.key))
    yield drafts[start:]


def _pointer_keys(drafts: Iterable[Draft]) -> Iterator[str]:
    for draft in drafts:
        if draft.key:
            yield unique_key(draft.name, draft.key)
        if draft.origin:
            yield origin_key(draft.origin)


def _try_to_add(store: Store, drafts: list[Draft], now: int) -> list[str]:
    """The ids of as many of the first drafts as one swap can take. There are none if another writer got there first."""
    found = follow(store, _pointer_keys(drafts))
    ids: list[str] = []
    changes: list[Change] = []
    pointers: list[Write] = []
    replaced_bytes = 0
    for draft, task_id in zip(drafts, new_ids(len(drafts), now), strict=True):
        if replaced_bytes >= BATCH_BYTES:
            break
        if draft.origin and (earlier := found.get(origin_key(draft.origin))):
            ids.append(id_in(earlier[0]))
            continue
        record = _record(draft, task_id, now)
        key = draft.key and unique_key(draft.name, draft.key)
        pointer, owner = found.get(key, (None, None)) if key else (None, None)
        origin_labels: tuple[tuple[str, int], ...] = ()
        if pointer and owner and is_unfinished(owner):
            task_id, origin_labels = id_in(pointer), ((LOOSE_ORIGINS, now),)
            if decision := decide(owner.record, Replace(record, draft.keep), now):
                changes.append(change(owner.row.key, owner.row, decision.record))
                replaced_bytes += len(owner.row.body) + len(owner.row.labels) * _TAG_BYTES
        else:
            changes.append(change(TASK + task_id, None, record))
            if key:
                pointers.append(point(key, pointer, task_id))
        if draft.origin:
            pointers.append(point(origin_key(draft.origin), None, task_id, origin_labels))
            if origin_labels:
                _sweep_loose_origins(store, now)
        ids.append(task_id)
    writes = [item.write for item in changes] + pointers
    return [] if writes and store.swap(writes, notice=notice_of(changes), atomic=True)[1] else ids


def _record(draft: Draft, task_id: str, now: int) -> Record:
    tick = first_tick(draft.plan, now + draft.delay) if draft.at is None else draft.at
    return Record(draft.name, draft.plan, tick, Task(task_id, draft.args, now, draft.tags, draft.key, draft.origin))


def _sweep_loose_origins(store: Store, now: int) -> None:
    if rows := store.scan(LOOSE_ORIGINS, until=now - KEPT_FOR, limit=_SWEPT_AT_ONCE).rows:
        store.swap([Write(row.key, row, None) for row in rows])
