"""The `Store` contract, in terms of any `Database`."""

import pkgutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, Queue
from typing import NamedTuple, TypeVar

from cronkit.errors import StoreUnavailable, UsageError
from cronkit.stores.contract import BATCH, FORMAT, HISTORY, Page, Place, Row, Stamp, Tally, Write
from cronkit.stores.sql import deadline, reads
from cronkit.stores.sql.database import Database, NoTables, Purpose, Transaction
from cronkit.stores.sql.notices import read_notices
from cronkit.stores.sql.schema import Namespace
from cronkit.stores.sql.state import State, empty_state, read_state, write_state
from cronkit.stores.sql.writes import swap
from cronkit.stores.urls import scheme_of

T = TypeVar("T")

_DATABASES = {
    "sqlite": "sqlite_file:SqliteFile",
    "memory": "memory:Memory",
    "postgresql": "postgresql:PostgreSql",
    "postgres": "postgresql:PostgreSql",
    "mysql": "mysql:MySql",
    "mariadb": "mysql:MySql",
}
_DRIVER_EXTRAS = {"psycopg": ("postgresql", '"psycopg[binary]"'), "pymysql": ("mysql", "pymysql")}


class PollCursor(NamedTuple):
    state: State
    failed_polls: int


class SqlStore:
    def __init__(self, url: str, namespace: str) -> None:
        self._database = _open_database(url)
        self._namespace = Namespace(namespace)
        self._listeners: set[Queue[None]] = set()
        self._failed_polls = 0

    @property
    def name(self) -> str:
        return self._database.name

    def read(self, keys: Sequence[str]) -> tuple[Stamp, list[Row | None]]:
        state, rows = self._query(lambda transaction, _: reads.read_rows(transaction, self._namespace, keys))
        return state.stamp, rows or [None] * len(keys)

    def swap(
        self,
        writes: Sequence[Write],
        *,
        notice: bytes | None = None,
        window: tuple[int, int] | None = None,
        atomic: bool = False,
    ) -> tuple[Stamp, dict[str, Row | None]]:
        if not writes:
            return self.read([])[0], {}

        def work(transaction: Transaction) -> tuple[Stamp, dict[str, Row | None]]:
            return swap(transaction, self._namespace, writes, notice, window, atomic)

        with deadline.limit():
            while True:
                try:
                    result = self._database.run("write", work)
                    break
                except NoTables:
                    if not deadline.remaining():
                        raise StoreUnavailable(f"Cannot use {self.name}: its tables were not created in time") from None
                    self._database.retry_while_busy(self._database.create_tables)
        if notice is not None:
            for listener in self._listeners.copy():
                listener.put(None)
        return result

    def scan(
        self,
        label: str,
        *,
        start: Place | None = None,
        until: int | None = None,
        limit: int = BATCH,
        reverse: bool = False,
    ) -> Page:
        state, page = self._query(
            lambda transaction, _: reads.read_page(transaction, self._namespace, label, start, until, limit, reverse)
        )
        return Page(state.stamp, *page) if page else Page(state.stamp, [], None)

    def tally(self, prefix: str) -> dict[str, Tally]:
        _, tallies = self._query(lambda transaction, _: reads.read_tallies(transaction, self._namespace, prefix))
        return tallies or {}

    def history(self, keys: Sequence[str], limit: int = HISTORY) -> list[list[bytes]]:
        _, entries = self._query(lambda transaction, _: reads.read_history(transaction, self._namespace, keys, limit))
        return entries or [[] for _ in keys]

    def listen(self, cursor: PollCursor | None, timeout: float) -> tuple[PollCursor, list[bytes] | None]:
        if cursor is None:
            return self._poll(None)
        end = time.monotonic() + timeout
        # Swaps made through this object cut the wait short. Those of others are found by polling.
        wake: Queue[None] = Queue()  # A SimpleQueue can miss its timeout.
        self._listeners.add(wake)
        try:
            while True:
                cursor, notices = self._poll(cursor)
                wait = min(end - time.monotonic(), self._database.poll_seconds)
                if notices != [] or wait <= 0:
                    return cursor, notices
                with suppress(Empty):
                    wake.get(timeout=wait)
        finally:
            self._listeners.remove(wake)

    def warnings(self) -> list[str]:
        with deadline.limit():
            self.read([])  # Refuses a newer format.
            return self._database.run("read", self._database.warnings)

    def raise_format(self, revision: int | None) -> bool:
        def work(transaction: Transaction) -> bool:
            state = read_state(transaction, self._namespace, lock=True)
            if state.format < FORMAT and revision in (None, state.revision):
                write_state(transaction, self._namespace, state := state._replace(format=FORMAT))
            return state.format == FORMAT

        with deadline.limit(), suppress(NoTables):
            return self._database.run("write", work)
        return True

    def close(self) -> None:
        self._database.close()

    def _poll(self, cursor: PollCursor | None) -> tuple[PollCursor, list[bytes] | None]:
        def work(transaction: Transaction, state: State) -> list[bytes] | None:
            return read_notices(transaction, self._namespace, cursor.state if cursor else state, state)

        try:
            state, notices = self._query(work, "listen")
        except StoreUnavailable:
            self._failed_polls += 1
            raise
        present = PollCursor(state, self._failed_polls)
        if cursor and cursor.failed_polls != present.failed_polls:
            return present, None  # Listeners share connections, and another one found its connection broken.
        if not state.created:
            return present, None if cursor and cursor.state.created else []
        return present, notices

    def _query(self, work: Callable[[Transaction, State], T], purpose: Purpose = "read") -> tuple[State, T | None]:
        """The namespace's state and the work's result, which is None if the database has no tables yet."""

        def with_state(transaction: Transaction) -> tuple[State, T]:
            state = read_state(transaction, self._namespace)
            return state, work(transaction, state)

        with deadline.limit():
            try:
                return self._database.run(purpose, with_state)
            except NoTables:
                return self._database.run(purpose, empty_state), None


def _open_database(url: str) -> Database:
    scheme = scheme_of(url) or ""
    try:
        database_class: Callable[[str], Database] = pkgutil.resolve_name(f"{__package__}.{_DATABASES[scheme]}")
    except ModuleNotFoundError as error:
        if error.name not in _DRIVER_EXTRAS:
            raise
        extra, package = _DRIVER_EXTRAS[error.name]
        raise UsageError(
            f'{scheme}:// needs a driver. Run `pip install {package}`, or `pip install ".[{extra}]"` '
            "in cronkit's checkout."
        ) from None
    return database_class(url)
