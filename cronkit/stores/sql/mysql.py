"""mysql://, for MySQL and MariaDB, through PyMySQL."""

from collections.abc import Sequence
from functools import cache
from typing import Any
from urllib.parse import parse_qsl, unquote, unquote_to_bytes, urlsplit

import msgspec
import pymysql
from pymysql.constants import ER
from sqlalchemy import Column, Connection, Executable, Table, bindparam, delete, text, tuple_
from sqlalchemy.dialects.mysql import insert
from sqlalchemy.schema import CreateTable

from cronkit.errors import UsageError
from cronkit.stores.contract import FORMAT
from cronkit.stores.sql import deadline
from cronkit.stores.sql.database import Purpose, Transaction, Values, overwritten_columns
from cronkit.stores.sql.schema import TABLES, namespaces
from cronkit.stores.sql.server import LOCK_SECONDS, STALL_SECONDS, ServerDatabase

_SESSION = (
    "SET SESSION sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', default_storage_engine = InnoDB, "
    f"innodb_lock_wait_timeout = {LOCK_SECONDS}, lock_wait_timeout = {LOCK_SECONDS}, "
    f"net_read_timeout = {STALL_SECONDS}, net_write_timeout = {STALL_SECONDS}"
)
_LOCK = (
    insert(namespaces)
    .values(format=FORMAT, created=0, revision=0, last_notice=0)
    .on_duplicate_key_update(format=namespaces.c.format)
)


class _Options(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    unix_socket: str | None = None
    ssl_ca: str | None = None
    ssl_cert: str | None = None
    ssl_key: str | None = None
    ssl_verify_cert: bool | None = None
    ssl_verify_identity: bool | None = None
    ssl_disabled: bool | None = None


class _MySqlConnection(pymysql.Connection):
    # PyMySQL consults these before each packet. Rounding spares it a system call for most of them.
    _read_timeout = _write_timeout = property(lambda _: round(deadline.remaining(), 1) + 0.05, lambda *_: None)


class MySql(ServerDatabase):
    # UNIX_TIMESTAMP(NOW()) would be ambiguous when the server's clocks go back.
    clock = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) / 1000"
    driver_error = pymysql.Error

    def __init__(self, url: str) -> None:
        super().__init__(url, {"url": "mysql+pymysql://"})
        try:
            self._options = _parse(url)
        except ValueError:
            raise UsageError(
                f"{self.name} is not a usable URL. Write mysql://user:password@host:3306/database. "
                f"Its options are {', '.join(_Options.__struct_fields__)}."
            ) from None

    def connect(self) -> Any:
        try:
            return _MySqlConnection(autocommit=True, connect_timeout=3, init_command=_SESSION, **self._options)
        except RuntimeError as error:  # The account's way of logging in needs a package, which the message names.
            raise pymysql.OperationalError(str(error)) from None

    def begin(self, purpose: Purpose) -> Sequence[str]:
        if purpose == "write":
            return [
                # MySQL has no timeout for idle transactions alone, so the one for idle sessions stands in.
                f"SET SESSION wait_timeout = {STALL_SECONDS}",
                # Stricter levels lock the gaps between keys, and with them other namespaces.
                "SET TRANSACTION ISOLATION LEVEL READ COMMITTED",
                "START TRANSACTION",
            ]
        return ["SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "START TRANSACTION"]

    def end(self, purpose: Purpose, verb: str) -> Sequence[str]:
        return [verb, "SET SESSION wait_timeout = DEFAULT"] if purpose == "write" else [verb]

    def lock(self, connection: Connection, namespace: bytes) -> None:
        connection.execute(_LOCK, {"namespace": namespace})

    def put(self, connection: Connection, table: Table, values: Values) -> None:
        # PyMySQL folds these into multi-row statements that fit the server's packets.
        names = table.c.keys()
        connection.execute(_upsert(table), [dict(zip(names, row, strict=True)) for row in values])

    def remove(self, connection: Connection, columns: tuple[Column[Any], ...], values: Values) -> None:
        # MariaDB reads the whole table to delete `(a, b) IN ((x, y))`, but uses the key for a list of two or more.
        connection.execute(_delete(columns), {"keys": [*values, values[0]]})

    def create_tables(self) -> None:
        with self.transaction("write") as transaction:
            for table in TABLES:
                transaction.connection.execute(CreateTable(table, if_not_exists=True))

    def is_busy(self, error: BaseException | None) -> bool:
        return _code(error) == ER.LOCK_DEADLOCK or super().is_busy(error)

    def is_missing_table(self, error: BaseException | None) -> bool:
        return _code(error) == ER.NO_SUCH_TABLE

    def warnings(self, transaction: Transaction) -> list[str]:
        [(flush,)] = transaction.fetch(text("SELECT @@innodb_flush_log_at_trx_commit"))
        if flush in (0, 2):
            return [
                f"The server has innodb_flush_log_at_trx_commit = {flush}, "
                "so a power cut can lose claims and repeat a tick. Set it to 1."
            ]
        return []


def _parse(url: str) -> dict[str, Any]:
    parts = urlsplit(url)
    database = unquote(parts.path.removeprefix("/"))
    if not database:
        raise ValueError("no database")
    options = msgspec.convert(dict(parse_qsl(parts.query, keep_blank_values=True)), _Options, strict=False)
    return {
        "host": parts.hostname,
        "port": parts.port or 3306,
        "user": unquote(parts.username or ""),
        "password": unquote_to_bytes(parts.password or ""),
        "database": database,
        **msgspec.to_builtins(options),
    }


def _code(error: BaseException | None) -> object:
    return error.args[0] if isinstance(error, pymysql.Error) and error.args else None


@cache
def _upsert(table: Table) -> Executable:
    statement = insert(table)
    return statement.on_duplicate_key_update({name: statement.inserted[name] for name in overwritten_columns(table)})


@cache
def _delete(columns: tuple[Column[Any], ...]) -> Executable:
    return delete(columns[0].table).where(tuple_(*columns).in_(bindparam("keys")))
