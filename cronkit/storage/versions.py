"""The versions of the apps that use a namespace. They share one row, so that each new one sees all before it."""

from collections.abc import Container

from cronkit.policy.events import Drop
from cronkit.policy.ownership import Version
from cronkit.policy.records import Record
from cronkit.storage.access import apply, scan_all
from cronkit.storage.layout import JOB, JOBS, VERSIONS
from cronkit.storage.notices import Notice
from cronkit.storage.rows import encode, load_as, new_row
from cronkit.stores import Row, Store, Write


def read_versions(store: Store) -> tuple[Row | None, list[Version]]:
    (row,) = store.read([VERSIONS])[1]
    return row, (row and load_as(list[Version], row.body)) or []


def save_versions(store: Store, old: Row | None, versions: list[Version], sender: str = "") -> Row | None:
    """The new row, or None if another writer got there first."""
    new, notice = new_row(VERSIONS, encode(versions)), encode(Notice(sender, runners_changed=True))
    return None if store.swap([Write(VERSIONS, old, new)], notice=notice)[1] else new


def drop_jobs_of(store: Store, app: str, spared: Container[str] = ()) -> list[str]:
    """Mark them as dropped, and return their keys. A runner that still declares one takes it back."""
    rows = (row for row in scan_all(store, JOBS) if row.key.removeprefix(JOB) not in spared)
    keys = [row.key for row in rows if (record := load_as(Record, row.body)) and record.app == app]
    return [key for key, (_, changed) in apply(store, keys, Drop(), lambda one: one.app == app).items() if changed]
