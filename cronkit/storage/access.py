"""Reading and changing many records, within the limits of a store call."""

from collections.abc import Callable, Iterable, Iterator

from cronkit.policy import decide
from cronkit.policy.events import RecordEvent
from cronkit.policy.records import Record
from cronkit.storage.notices import notice_of
from cronkit.storage.rows import Stored, batches, body_size, change, load
from cronkit.stores import BATCH, Place, Row, Store


def store_time(store: Store) -> int:
    return int(store.read([])[0].now)


def read_all(store: Store, keys: Iterable[str]) -> Iterator[Row | None]:
    for batch in batches(keys):
        yield from store.read(batch)[1]


def scan_all(
    store: Store,
    label: str,
    start: Place | None = None,
    *,
    until: int | None = None,
    reverse: bool = False,
    page_size: int = BATCH,
) -> Iterator[Row]:
    while True:
        page = store.scan(label, start=start, until=until, limit=page_size, reverse=reverse)
        yield from page.rows
        if page.next is None:
            return
        if until is not None and (page.next[0] < until if reverse else page.next[0] > until):
            return
        start = page.next


def apply(
    store: Store, keys: Iterable[str], event: RecordEvent, only_if: Callable[[Record], bool] | None = None
) -> dict[str, tuple[Stored, bool]]:
    """Put each record through `event`, starting over where another writer got there first.

    Returns the records that exist, each as it now stands and with whether the event changed it.
    """
    results: dict[str, tuple[Stored, bool]] = {}
    for batch in batches(keys):
        stamp, rows = store.read(batch)
        while rows:
            changes = []
            for stored in (load(row) for row in rows if row):
                key = stored.row.key
                applies = only_if is None or only_if(stored.record)
                if applies and (decision := decide(stored.record, event, int(stamp.now))):
                    changes.append(change(key, stored.row, decision.record, decision.history))
                else:
                    results[key] = stored, False
            rows = []
            for part in batches(changes, body_size):
                stamp, refused = store.swap([item.write for item in part], notice=notice_of(part))
                rows += refused.values()
                results |= {item.write.key: (item.stored, True) for item in part if item.write.key not in refused}
    return results
