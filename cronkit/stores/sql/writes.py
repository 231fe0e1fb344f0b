"""The compare-and-swap: a fixed number of statements, however many writes there are."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from sqlalchemy import bindparam, select

from cronkit.stores.contract import HISTORY, Row, Stamp, Write
from cronkit.stores.sql.database import Transaction
from cronkit.stores.sql.notices import add_notice
from cronkit.stores.sql.reads import Labels, decode_labels, read_rows
from cronkit.stores.sql.schema import Namespace, encode_position, history, places, rows, tallies
from cronkit.stores.sql.state import read_state, write_state

_MOST_PARAMETERS = 10_000  # SQLite refuses more than 32,766.

_STORED = select(rows.c.id, rows.c.version, rows.c.labels, rows.c.last_entry).where(rows.c.id.in_(bindparam("ids")))
_SIZES = select(tallies).where(tallies.c.label.in_(bindparam("labels")))


class _Stored(NamedTuple):
    version: bytes | None = None
    labels: Labels = ()
    last_entry: int = 0


class _Change(NamedTuple):
    id: bytes
    stored: _Stored
    write: Write


def swap(
    transaction: Transaction,
    namespace: Namespace,
    writes: Sequence[Write],
    notice: bytes | None,
    window: tuple[int, int] | None,
    atomic: bool,
) -> tuple[Stamp, dict[str, Row | None]]:
    state = read_state(transaction, namespace, lock=True)
    in_time = window is None or window[0] <= state.now <= window[1]
    changes = _matching(transaction, namespace, writes) if in_time else []
    if atomic and len(changes) < len(writes):
        changes = []

    if changes:
        state = state._replace(created=state.created or int(state.now), revision=state.revision + 1)
        _write_rows(transaction, changes)
        _write_places(transaction, namespace, changes)
        _write_history(transaction, changes)
        if notice is not None:
            state = add_notice(transaction, namespace, state, notice)
        write_state(transaction, namespace, state)

    applied = {change.write.key for change in changes}
    refused = [write.key for write in writes if write.key not in applied]
    return state.stamp, dict(zip(refused, read_rows(transaction, namespace, refused), strict=True))


def _matching(transaction: Transaction, namespace: Namespace, writes: Sequence[Write]) -> list[_Change]:
    ids = [namespace.encode(write.key) for write in writes]
    found = {
        id_: _Stored(version, decode_labels(transaction, namespace, id_, labels), last_entry)
        for id_, version, labels, last_entry in transaction.fetch(_STORED, ids=ids)
    }
    absent = _Stored()
    return [
        _Change(id_, stored, write)
        for id_, write in zip(ids, writes, strict=True)
        if (stored := found.get(id_, absent)).version == (write.old.version if write.old else None)
    ]


def _write_rows(transaction: Transaction, changes: list[_Change]) -> None:
    transaction.remove((rows.c.id,), [(id_,) for id_, _, write in changes if not write.new])
    transaction.put(
        rows,
        [
            (id_, new.version, msgspec.json.encode(new.labels), stored.last_entry + len(write.history), new.body)
            for id_, stored, write in changes
            if (new := write.new)
        ],
    )


def _write_places(transaction: Transaction, namespace: Namespace, changes: list[_Change]) -> None:
    def encode(id_: bytes, labels: set[tuple[str, int]]) -> list[tuple[bytes, bytes]]:
        return [(namespace.encode(label), encode_position(position) + id_) for label, position in labels]

    removed, added = [], []
    for id_, stored, write in changes:
        before, after = set(stored.labels), set(write.new.labels if write.new else ())
        removed += encode(id_, before - after)
        added += encode(id_, after - before)
    transaction.remove((places.c.label, places.c.place), removed)
    transaction.put(places, added)

    growth = Counter(label for label, _ in added)
    growth.subtract(label for label, _ in removed)
    _write_tallies(transaction, {label: change for label, change in growth.items() if change})


def _write_tallies(transaction: Transaction, growth: dict[bytes, int]) -> None:
    labels = list(growth)
    sizes = dict(growth)
    for index in range(0, len(labels), _MOST_PARAMETERS):
        for label, size in transaction.fetch(_SIZES, labels=labels[index : index + _MOST_PARAMETERS]):
            sizes[label] += size
    transaction.remove((tallies.c.label,), [(label,) for label, size in sizes.items() if size <= 0])
    transaction.put(tallies, [(label, size) for label, size in sizes.items() if size > 0])


def _write_history(transaction: Transaction, changes: list[_Change]) -> None:
    transaction.remove(
        (history.c.id,), [(id_,) for id_, stored, write in changes if stored.last_entry and not write.new]
    )
    transaction.put(
        history,
        [
            (id_, number % HISTORY, number, entry)
            for id_, stored, write in changes
            if write.new and write.history
            for number, entry in list(enumerate(write.history, stored.last_entry + 1))[-HISTORY:]
        ],
    )
