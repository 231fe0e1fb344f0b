"""Records to rows and back."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import msgspec
from msgspec import Struct

from cronkit.errors import DamagedRecord, ScheduleError
from cronkit.policy.records import Entry, Record
from cronkit.policy.timing import schedule_of
from cronkit.storage.layout import labels_of
from cronkit.stores import BATCH, BATCH_BYTES, Row, Write

T = TypeVar("T")

encode = msgspec.msgpack.Encoder().encode
_decode_record = msgspec.msgpack.Decoder(Record).decode


class Stored(Struct, gc=False):
    """A record, and the row that a swap must find in order to replace it."""

    row: Row
    record: Record


def load(row: Row) -> Stored:
    try:
        record = _decode_record(row.body)
        schedule_of(record.plan)
    except (msgspec.DecodeError, UnicodeError, ScheduleError) as error:
        raise DamagedRecord(f"The stored record {row.key!r} cannot be read, and is left as it is: {error}") from None
    return Stored(row, record)


def load_as(kind: type[T], body: bytes) -> T | None:
    """For side records, which their writers replace if they are damaged."""
    try:
        return msgspec.msgpack.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeError):
        return None


def new_row(key: str, body: bytes, labels: tuple[tuple[str, int], ...] = ()) -> Row:
    return Row(key, os.urandom(8), body, labels)


class Change(Struct, gc=False):
    """A write, and what will be stored if it is applied."""

    write: Write
    stored: Stored


def change(key: str, old: Row | None, record: Record, history: Sequence[Entry] = ()) -> Change:
    row = new_row(key, encode(record), labels_of(record))
    return Change(Write(key, old, row, [encode(entry) for entry in history] if history else ()), Stored(row, record))


def batches(items: Iterable[T], size: Callable[[T], int] | None = None, most: int = BATCH) -> Iterator[list[T]]:
    """Split items into lists that one store call can carry. `size` gives an item's bytes."""
    batch: list[T] = []
    weight = 0
    for item in items:
        batch.append(item)
        weight += size(item) if size else 0
        if len(batch) >= most or weight >= BATCH_BYTES:
            yield batch
            batch, weight = [], 0
    if batch:
        yield batch


def body_size(item: Change) -> int:
    return len(item.stored.row.body)
