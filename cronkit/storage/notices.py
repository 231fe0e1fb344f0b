"""What a writer tells the runners, so that they need not poll."""

from collections.abc import Iterable

from msgspec import Struct

from cronkit.storage.rows import Change, encode


class Notice(Struct, array_like=True):
    sender: str = ""
    keys: list[str] = []
    """Records that runners may hold in memory, and should read again."""
    due: dict[str, int] = {}
    """For each handler, the time of the soonest task that became pending."""
    runners_changed: bool = False
    """A runner came or went, or changed what it declares."""


def notice_of(changes: Iterable[Change], sender: str = "") -> bytes | None:
    keys: list[str] = []
    due: dict[str, int] = {}
    for item in changes:
        row, record = item.stored.row, item.stored.record
        if record.task is None:
            keys.append(row.key)
        elif holder := record.holder:
            if holder != sender:
                keys.append(row.key)
        elif not record.task.end:
            at = row.labels[0][1]
            due[record.name] = min(at, due.get(record.name, at))
    return encode(Notice(sender, keys, due)) if keys or due else None
