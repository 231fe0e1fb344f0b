"""How a namespace, its rows and their places are encoded in Redis. The Lua files share these formats."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

import msgspec

from cronkit.stores.contract import HISTORY, Place, Row, Stamp, Write
from cronkit.stores.redis.connection import Argument

VERSION_SIZE = 8
NO_ROW = b"no such row"
"""Stands for the version of an absent row. It is too long to be any stored value's."""
POSITION_DIGITS = 16
LAST_POSITION = 10**POSITION_DIGITS - 1
MEMBER = f"%s\0%0{POSITION_DIGITS}d%s"
"""An index member: label, position and key, encoded so that they sort in that order."""

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(tuple[tuple[tuple[str, int], ...], bytes]).decode


class Keys:
    def __init__(self, namespace: str) -> None:
        # The braces put a namespace in one cluster slot.
        prefix = f"cronkit:{{{quote(namespace, safe='')}}}:"
        self.rows = prefix + "rows"
        self.notices = prefix + "notices"
        self.history_prefix = prefix + "history:"
        self.shared = [self.rows, prefix + "index", self.notices]


def to_stamp(reply: list[Any]) -> Stamp:
    return Stamp(reply[0] / 1000, reply[1], reply[2])


def to_row(key: str, value: bytes, labels_if_damaged: tuple[tuple[str, int], ...] = ()) -> Row:
    try:
        labels, body = _decode(value[VERSION_SIZE:])
    except (msgspec.DecodeError, UnicodeDecodeError):
        labels, body = labels_if_damaged, value
    return Row(key, value[:VERSION_SIZE], body, labels)


def to_member(label: str, position: int, key: str = "") -> bytes:
    return (MEMBER % (label, min(position, LAST_POSITION), key)).encode()


def to_place(member: bytes, key_start: int) -> Place:
    return int(member[key_start - POSITION_DIGITS : key_start]), member[key_start:].decode()


def pack_swap(
    keys: Keys, writes: Sequence[Write], notice: bytes | None, window: tuple[int, int] | None, atomic: bool
) -> tuple[list[str], list[Argument]]:
    """The KEYS and ARGV of swap.lua."""
    names, versions, values, items = [], [], [], list[Argument]()
    extras: list[int] = []
    redis_keys = keys.shared.copy()
    for write in writes:
        key, old, new = write.key, write.old, write.new
        names.append(key)
        versions.append(NO_ROW if old is None else old.version)
        before = () if old is None else old.labels
        if new is None:
            values.append(b"")
        else:
            values.append(new.version + _encode((new.labels, new.body)))
            if new.labels == before and not write.history:
                continue
        after, entries = ((), ()) if new is None else (new.labels, write.history[-HISTORY:])
        start = len(items)
        for label in before:
            if label not in after:
                items.append(MEMBER % (*label, key))
        middle = len(items)
        for label in after:
            if label not in before:
                items.append(MEMBER % (*label, key))
        extras += len(names), middle - start, len(items) - middle, len(entries)
        items += entries
        if new is None or entries:
            redis_keys.append(keys.history_prefix + key)
    plan = _encode((len(names), atomic, notice is not None, *(window or (0, LAST_POSITION)), extras))
    return redis_keys, [plan, notice or b"", *names, *versions, *values, *items]
