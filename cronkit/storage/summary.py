"""What one `run_due` did."""

from datetime import datetime

import msgspec
from msgspec import Struct

from cronkit.storage.layout import LAST_SYNC
from cronkit.storage.rows import load_as, new_row
from cronkit.stores import Store, Write


class Summary(Struct, frozen=True):
    at: datetime
    """Everything that was due by this time was run."""
    ran: int
    """Attempts that started."""
    ok: int
    failed: int
    """Runs that ended in failure."""
    retrying: int
    """Attempts that failed and left a retry stored."""
    skipped: int
    missed: int
    next_due_at: datetime | None


def save_summary(store: Store, summary: Summary) -> None:
    """If another caller saves at the same moment, theirs stands."""
    (old,) = store.read([LAST_SYNC])[1]
    store.swap([Write(LAST_SYNC, old, new_row(LAST_SYNC, msgspec.msgpack.encode(summary)))])


def last_summary(store: Store) -> Summary | None:
    (row,) = store.read([LAST_SYNC])[1]
    return load_as(Summary, row.body) if row else None
