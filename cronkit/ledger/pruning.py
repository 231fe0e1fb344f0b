"""Deleting finished tasks, with everything that hangs on them."""

from contextlib import suppress

from cronkit.errors import DamagedRecord
from cronkit.ledger.layout import log_key, origin_key, unique_key
from cronkit.ledger.rows import load
from cronkit.stores import BATCH, Place, Store, Write

_ROWS_PER_TASK = 4


def prune_page(store: Store, label: str, until: int, start: Place | None = None) -> tuple[int, Place | None]:
    """Delete one page of the tasks that ended by `until`. Return how many, and where to go on if there are more."""
    while True:
        page = store.scan(label, start=start, until=until, limit=BATCH // _ROWS_PER_TASK)
        writes = []
        owners: dict[str, set[bytes] | None] = {}
        for row in page.rows:
            with suppress(DamagedRecord):
                record = load(row).record
                if (task := record.task) and task.end:
                    writes.append(Write(row.key, row, None))
                    owners[log_key(row.key)] = None
                    pointers = [unique_key(record.name, task.key)] if task.key is not None else []
                    for key in pointers + ([origin_key(task.origin)] if task.origin else []):
                        owners[key] = {task.id.encode(), *(owners.get(key) or ())}
        count = len(writes)
        if writes:
            for side in filter(None, store.read(list(owners))[1]):
                # A key's pointer may have passed to a newer task.
                if (ids := owners[side.key]) is None or side.body in ids:
                    writes.append(Write(side.key, side, None))
            if store.swap(writes, atomic=True)[1]:
                continue
        return count, page.next if page.next and page.next[0] <= until else None
