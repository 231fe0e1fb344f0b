"""Giving a task another go, without letting two unfinished tasks share a key."""

from cronkit.errors import NotFound, UsageError
from cronkit.policy import decide
from cronkit.policy.events import Retry
from cronkit.storage.access import store_time
from cronkit.storage.layout import unique_key
from cronkit.storage.notices import notice_of
from cronkit.storage.pointers import follow, id_in, is_unfinished, point, read_tasks
from cronkit.storage.rows import change
from cronkit.stores import Store, Write


def retry_task(store: Store, task_id: str) -> bool:
    """Whether there was anything to retry."""
    while True:
        stored = read_tasks(store, [task_id]).get(task_id)
        if stored is None or (task := stored.record.task) is None:
            raise NotFound(f"There is no task with the id {task_id!r:.80}.")
        if task.end == "ok":
            raise UsageError(f"Task {task_id} succeeded, so it is not retried. To run it again, add a new task.")
        if (decision := decide(stored.record, Retry(), store_time(store))) is None:
            return False
        revived = change(stored.row.key, stored.row, decision.record)
        writes = [revived.write]
        if task.end and task.key:
            writes.append(_take_key(store, stored.record.name, task.key, task_id))
        if not store.swap(writes, notice=notice_of([revived]), atomic=True)[1]:
            return True


def _take_key(store: Store, name: str, key: str, task_id: str) -> Write:
    """It is written even if it already leads here, so that an add which saw this task finished starts over."""
    pointer_key = unique_key(name, key)
    pointer, owner = follow(store, [pointer_key]).get(pointer_key, (None, None))
    if pointer and owner and is_unfinished(owner) and id_in(pointer) != task_id:
        raise UsageError(
            f"Task {task_id} is not retried: the unfinished task {id_in(pointer)} now has its key {key!r:.80}. "
            "Cancel that one first."
        )
    return point(pointer_key, pointer, task_id)
