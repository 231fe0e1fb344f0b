"""Reading a job's history, whose newest entry may still be in its record."""

from collections.abc import Sequence

from cronkit.policy.records import Entry, Record
from cronkit.storage.layout import JOB
from cronkit.storage.rows import load_as
from cronkit.stores import HISTORY, Store


def read_histories(store: Store, records: Sequence[Record], limit: int) -> list[list[Entry | None]]:
    """Each job's newest entries, newest first, with None for any that is damaged."""
    stored = store.history([JOB + record.name for record in records], min(limit, HISTORY)) if records else []
    return [_merge(record.not_run, bodies)[:limit] for record, bodies in zip(records, stored, strict=True)]


def _merge(not_run: Entry | None, bodies: list[bytes]) -> list[Entry | None]:
    entries = [load_as(Entry, body) for body in bodies]
    # Since the record was read, its entry may have grown and moved into the history.
    if not_run and not any(one and (one.error, one.started) == (not_run.error, not_run.started) for one in entries):
        entries.insert(0, not_run)
    return entries
