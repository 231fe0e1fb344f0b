"""Rows, pages, tallies and history. Each query walks only the part of a primary key that it returns."""

from collections.abc import Sequence

import msgspec
from sqlalchemy import bindparam, func, select

from cronkit.stores.contract import BATCH_BYTES, Place, Row, Tally
from cronkit.stores.sql.database import Transaction
from cronkit.stores.sql.schema import (
    AFTER_ALL,
    POSITION_BYTES,
    Namespace,
    decode_position,
    encode_position,
    history,
    places,
    rows,
    tallies,
)

Labels = tuple[tuple[str, int], ...]

_LABELS = msgspec.json.Decoder(Labels)
_ID_IN_PLACE = func.substr(places.c.place, POSITION_BYTES + 1)

_ROWS = select(rows.c.id, rows.c.version, rows.c.body, rows.c.labels).where(rows.c.id.in_(bindparam("ids")))
_PLACES_OF_ROW = select(places).where(
    places.c.label.between(bindparam("low"), bindparam("high")), bindparam("id") == _ID_IN_PLACE
)
_PLACES_AND_SIZES = (
    select(places.c.place, select(func.length(rows.c.body)).where(rows.c.id == _ID_IN_PLACE).scalar_subquery())
    .where(places.c.label == bindparam("label"), places.c.place >= bindparam("low"), places.c.place < bindparam("high"))
    .limit(bindparam("limit"))
)
_FORWARD = _PLACES_AND_SIZES.order_by(places.c.place)
_BACKWARD = _PLACES_AND_SIZES.order_by(places.c.place.desc())
_TALLIES = select(
    tallies,
    select(places.c.place).where(places.c.label == tallies.c.label).order_by(places.c.place).limit(1).scalar_subquery(),
).where(tallies.c.label.between(bindparam("low"), bindparam("high")))
_HISTORY = select(history.c.id, history.c.number, history.c.entry).where(
    history.c.id.in_(bindparam("ids")),
    history.c.number
    > select(rows.c.last_entry).where(rows.c.id == history.c.id).scalar_subquery() - bindparam("limit"),
)


def read_rows(transaction: Transaction, namespace: Namespace, keys: Sequence[str]) -> list[Row | None]:
    if not keys:
        return []
    found: dict[str, Row] = {}
    for id_, version, body, labels in transaction.fetch(_ROWS, ids=[namespace.encode(key) for key in keys]):
        key = namespace.decode(id_)
        found[key] = Row(key, version, body, decode_labels(transaction, namespace, id_, labels))
    return [found.get(key) for key in keys]


def decode_labels(transaction: Transaction, namespace: Namespace, id_: bytes, stored: bytes) -> Labels:
    try:
        return _LABELS.decode(stored)
    except (msgspec.DecodeError, UnicodeDecodeError):
        # Recover the labels from the index. This is slow, but replacing the row then removes its old index entries.
        low = namespace.encode("")
        indexed = transaction.fetch(_PLACES_OF_ROW, low=low, high=low + AFTER_ALL, id=id_)
        return tuple((namespace.decode(label), decode_position(place)) for label, place in indexed)


def read_page(
    transaction: Transaction,
    namespace: Namespace,
    label: str,
    start: Place | None,
    until: int | None,
    limit: int,
    reverse: bool,
) -> tuple[list[Row], Place | None]:
    def walk(low: bytes, high: bytes, count: int) -> list[tuple[bytes, int | None]]:
        query = _BACKWARD if reverse else _FORWARD
        return list(transaction.fetch(query, label=namespace.encode(label), low=low, high=high, limit=count))

    # Each range includes its low end and excludes its high end.
    if reverse:
        high = namespace.encode_place(start) + b"\0" if start else AFTER_ALL
        low = b"" if until is None else encode_position(until)
        beyond = b"", min(low, high)
    else:
        low = namespace.encode_place(start) if start else b""
        high = AFTER_ALL if until is None else encode_position(until + 1)
        beyond = max(low, high), AFTER_ALL

    # Sizes come first, so that bodies which will not fit the page are never fetched.
    within = walk(low, high, limit + 1)
    keys = []
    total = 0
    for place, size in within[:limit]:
        keys.append(namespace.decode(place[POSITION_BYTES:]))
        total += size or 0
        if total > BATCH_BYTES:
            break
    rest = within[len(keys) :]
    if not rest and until is not None:
        rest = walk(*beyond, 1)
    page = [row for row in read_rows(transaction, namespace, keys) if row]
    return page, namespace.decode_place(rest[0][0]) if rest else None


def read_tallies(transaction: Transaction, namespace: Namespace, prefix: str) -> dict[str, Tally]:
    low = namespace.encode(prefix)
    return {
        namespace.decode(label): Tally(size, decode_position(first))
        for label, size, first in transaction.fetch(_TALLIES, low=low, high=low + AFTER_ALL)
        if first
    }


def read_history(transaction: Transaction, namespace: Namespace, keys: Sequence[str], limit: int) -> list[list[bytes]]:
    ids = [namespace.encode(key) for key in keys]
    entries: dict[bytes, list[bytes]] = {id_: [] for id_ in ids}
    if ids:
        for id_, _, entry in sorted(map(tuple, transaction.fetch(_HISTORY, ids=ids, limit=limit)), reverse=True):
            entries[id_].append(entry)
    return [entries[id_] for id_ in ids]
