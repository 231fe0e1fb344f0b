"""What a SQLite file and memory:// share: one connection, which threads take in turn."""

import atexit
import os
import sqlite3
import threading
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any
from weakref import WeakSet

from sqlalchemy import Column, Connection, NullPool, Table, bindparam, create_engine, delete
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DBAPIError
from sqlalchemy.schema import CreateTable

from cronkit.stores.sql import deadline
from cronkit.stores.sql.database import ENGINE_OPTIONS, Database, Purpose, Transaction, Values, overwritten_columns
from cronkit.stores.sql.schema import TABLES, places, tallies


class Sqlite(Database):
    driver_error = sqlite3.Error

    def __init__(self) -> None:
        self._engine = create_engine("sqlite://", creator=self.connect, poolclass=NullPool, **ENGINE_OPTIONS)
        self._connection: Connection | None = None
        self._thread_lock = threading.RLock()
        with _registering:
            _databases.add(self)

    @abstractmethod
    def connect(self) -> sqlite3.Connection: ...

    @abstractmethod
    def was_replaced(self) -> bool:
        """Whether the file was created, deleted or replaced since the connection was opened."""

    @contextmanager
    def transaction(self, purpose: Purpose) -> Iterator[Transaction]:
        with self.connection() as connection:
            if purpose != "listen":
                # A deferred transaction fails if it turns into a write after another's commit.
                connection.exec_driver_sql("BEGIN IMMEDIATE" if purpose == "write" else "BEGIN")
            transaction = Transaction(self, connection)
            yield transaction
            if transaction.wrote:
                connection.exec_driver_sql("COMMIT")
                if self.was_replaced():
                    raise OSError("the file was deleted or replaced during a write")

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        if not self._thread_lock.acquire(timeout=deadline.remaining()):
            raise TimeoutError("another thread's call is not returning")
        try:
            if self._connection and (self._connection.invalidated or self.was_replaced()):
                self.close()
            connection = self._connection = self._connection or self._engine.connect()
            driver: Any = connection.connection.driver_connection
            try:
                yield connection
            finally:
                if not connection.invalidated:
                    driver.rollback()
        except DBAPIError as error:
            # A file that was read-only when it was opened stays so until it is opened again.
            if not self.is_busy(error.orig):
                self.close()
            raise
        finally:
            self._thread_lock.release()

    def lock(self, connection: Connection, namespace: bytes) -> None:
        """BEGIN IMMEDIATE has locked the whole database."""

    def put(self, connection: Connection, table: Table, values: Values) -> None:
        connection.exec_driver_sql(_upsert(table), list(values))

    def remove(self, connection: Connection, columns: tuple[Column[Any], ...], values: Values) -> None:
        connection.exec_driver_sql(_delete(columns), list(values))

    def create_tables(self) -> None:
        with self.transaction("write") as transaction:
            for table in TABLES:
                # Narrow tables are best stored in their key's own tree.
                table.dialect_options["sqlite"]["with_rowid"] = table not in (places, tallies)
                transaction.connection.execute(CreateTable(table, if_not_exists=True))
            transaction.wrote = True

    def is_busy(self, error: BaseException | None) -> bool:
        return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")

    def is_missing_table(self, error: BaseException | None) -> bool:
        return str(error).startswith("no such table")

    def warnings(self, transaction: Transaction) -> list[str]:
        return []

    def close(self) -> None:
        with self._thread_lock:
            if self._connection:
                self._connection.close()
                self._connection = None


def open_connection(uri: str, factory: type[sqlite3.Connection] = sqlite3.Connection) -> sqlite3.Connection:
    # No busy timeout: `retry_while_busy` waits instead, without the thread lock, so other threads can still read.
    connection = sqlite3.connect(uri, uri=True, timeout=0, check_same_thread=False, factory=factory)
    connection.text_factory = bytes  # A value edited by hand may have become text.
    return connection


@cache
def _upsert(table: Table) -> str:
    insert = sqlite.insert(table)
    changes = {name: insert.excluded[name] for name in overwritten_columns(table)}
    return str(insert.on_conflict_do_update(index_elements=table.primary_key, set_=changes))


@cache
def _delete(columns: tuple[Column[Any], ...]) -> str:
    statement = delete(columns[0].table).where(*(column == bindparam(column.name) for column in columns))
    return str(statement.compile(dialect=sqlite.dialect()))


_databases: WeakSet[Sqlite] = WeakSet()
_registering = threading.RLock()
_held_over_fork = ExitStack()


@atexit.register
def _close_all() -> None:
    """The last connection to close moves the write-ahead log into the file, which can then be copied alone."""
    with _registering:
        for database in _databases:
            database.close()


def _close_before_fork() -> None:
    # A child that inherits an open file believes that it holds the parent's locks, even on a new connection.
    _registering.acquire()
    for database in _databases:
        _held_over_fork.enter_context(database._thread_lock)
        database.close()


def _resume_after_fork() -> None:
    _held_over_fork.close()
    _registering.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_close_before_fork, after_in_parent=_resume_after_fork, after_in_child=_resume_after_fork
    )
