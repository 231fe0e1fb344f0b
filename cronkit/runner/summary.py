"""What one `run_due` did."""

from collections import Counter
from datetime import datetime

import msgspec
from msgspec import Struct

from cronkit.definitions.context import moment
from cronkit.ledger.layout import LAST_SYNC
from cronkit.ledger.rows import load_as, new_row
from cronkit.runner.reports import Report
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


class Tally:
    """An observer that counts events."""

    def __init__(self) -> None:
        self.events: Counter[str | None] = Counter()

    def __call__(self, reports: list[Report]) -> None:
        for report in reports:
            self.events[report.event] += report.entry.count if report.entry else 1

    def summary(self, at: int, next_due: int | None) -> Summary:
        start, success, failure, retry, skip, miss = map(self.events.__getitem__, _COUNTED)
        next_due_at = None if next_due is None else moment(max(next_due, at))
        return Summary(moment(at), start, success, failure, retry, skip, miss, next_due_at)


_COUNTED = ("start", "success", "failure", "retry", "skip", "miss")


def save_summary(store: Store, summary: Summary) -> None:
    """If another caller saves at the same moment, theirs stands."""
    (old,) = store.read([LAST_SYNC])[1]
    store.swap([Write(LAST_SYNC, old, new_row(LAST_SYNC, msgspec.msgpack.encode(summary)))])


def last_summary(store: Store) -> Summary | None:
    (row,) = store.read([LAST_SYNC])[1]
    return load_as(Summary, row.body) if row else None
