"""The tables, and how keys, labels and places are written in them.

Text is stored as UTF-8 bytes, which sort in code point order whatever the database's encoding and collation. The
namespace is a prefix rather than a column, so that no query plan depends on statistics about a namespace's size.
"""

from typing import Any

from sqlalchemy import BigInteger, Column, MetaData, Table
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import TypeCompiler
from sqlalchemy.types import UserDefinedType

from cronkit.stores.contract import Place

POSITION_BYTES = 8
AFTER_ALL = b"\xff"
"""Sorts after any UTF-8 text, and after any place."""


class Bytes(UserDefinedType[bytes]):
    """Unlike `LargeBinary`, it can be a MySQL key, and reaches the driver with no wrapper around each value."""

    cache_ok = True

    def __init__(self, length: int | None = None) -> None:
        self.length = length


@compiles(Bytes)
def _column_type(type_: Bytes, compiler: TypeCompiler, **_: Any) -> str:
    if compiler.dialect.name == "mysql":
        return f"VARBINARY({type_.length})" if type_.length else "LONGBLOB"
    return "BYTEA" if compiler.dialect.name == "postgresql" else "BLOB"


def _table(name: str, *, key: dict[str, Any], values: dict[str, Any]) -> Table:
    return Table(
        f"cronkit_{name}",
        MetaData(),
        *(Column(column, type_, primary_key=True, autoincrement=False) for column, type_ in key.items()),
        *(Column(column, type_, nullable=False) for column, type_ in values.items()),
    )


_ID = Bytes(720)  # A namespace, 160 characters of four bytes, and a position.

namespaces = _table(
    "namespaces",
    key={"namespace": _ID},
    values={"format": BigInteger, "created": BigInteger, "revision": BigInteger, "last_notice": BigInteger},
)
"""Every later format must keep this table readable, because it is how an older cronkit knows to stop."""

rows = _table(
    "rows",
    key={"id": _ID},
    values={"version": Bytes(), "labels": Bytes(), "last_entry": BigInteger, "body": Bytes()},
)
places = _table("places", key={"label": _ID, "place": _ID}, values={})
tallies = _table("tallies", key={"label": _ID}, values={"size": BigInteger})
history = _table("history", key={"id": _ID, "slot": BigInteger}, values={"number": BigInteger, "entry": Bytes()})
"""A ring buffer for each row: once it is full, a new entry overwrites the oldest."""

notices = _table("notices", key={"namespace": _ID, "number": BigInteger}, values={"notice": Bytes()})

TABLES = (rows, places, tallies, history, notices, namespaces)
"""In order of creation. MySQL commits each one alone, so the table that every call reads first comes last."""


class Namespace:
    def __init__(self, name: str) -> None:
        self.id = name.encode()
        self._prefix = self.id + b"/"

    def encode(self, text: str) -> bytes:
        return self._prefix + text.encode()

    def decode(self, stored: bytes) -> str:
        return stored[len(self._prefix) :].decode()

    def encode_place(self, place: Place) -> bytes:
        return encode_position(place[0]) + self.encode(place[1])

    def decode_place(self, stored: bytes) -> Place:
        return decode_position(stored), self.decode(stored[POSITION_BYTES:])


def encode_position(position: int) -> bytes:
    # The offset lets a scan's bounds be negative.
    return (position + 2**63).to_bytes(POSITION_BYTES)


def decode_position(place: bytes) -> int:
    return int.from_bytes(place[:POSITION_BYTES]) - 2**63
