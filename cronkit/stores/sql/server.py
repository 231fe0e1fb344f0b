"""What PostgreSQL and MySQL share: pools of connections, any of which may have gone stale."""

import os
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import Connection, Engine, create_engine, exc

from cronkit.errors import UsageError
from cronkit.stores.daemon_thread import run_on_daemon_thread
from cronkit.stores.sql import deadline
from cronkit.stores.sql.database import ENGINE_OPTIONS, Database, Purpose, Transaction
from cronkit.stores.urls import redact

STALL_SECONDS = 2
"""The server ends a transaction whose client has been silent this long, which frees the namespace for the others."""

LOCK_SECONDS = 3
"""How long to wait for a lock: long enough for the server to disconnect one stalled client."""

_STALE_SECONDS = 1.5
"""A pooled connection that takes longer than this to begin a transaction is replaced."""


class ServerDatabase(Database):
    def __init__(self, url: str, engine_options: dict[str, Any]) -> None:
        self.name = redact(url)
        self._engine_options = engine_options
        credentials = url.partition("://")[2].rpartition("@")[0]
        if set(credentials) & set("@/?#[]"):
            # The driver would take part of the password for the host, and print it in its errors.
            raise UsageError(
                f"{self.name} is ambiguous. In a user name, password or option, percent-encode @ / ? # [ and ]: "
                "write %40 for @, for example."
            )
        # By process, so that a forked child neither uses nor closes its parent's connections.
        self._engines: dict[tuple[int, bool], Engine] = {}

    @abstractmethod
    def connect(self) -> Any:
        """A driver's connection, in autocommit mode, whose every wait ends at the deadline."""

    @abstractmethod
    def begin(self, purpose: Purpose) -> Sequence[str]: ...

    def end(self, purpose: Purpose, verb: str) -> Sequence[str]:
        return [verb]

    @contextmanager
    def transaction(self, purpose: Purpose) -> Iterator[Transaction]:
        if purpose == "listen":
            with self._engine(for_listeners=True).connect() as connection:
                yield Transaction(self, connection)
            return
        with self._begin_on_live_connection(purpose) as connection:
            transaction = Transaction(self, connection)
            try:
                yield transaction
                _send(connection, self.end(purpose, "COMMIT" if transaction.wrote else "ROLLBACK"))
            except BaseException:
                # Closing rolls back. It also makes the next call reconnect, in case a failover made this server
                # read-only.
                connection.invalidate()
                raise

    def is_busy(self, error: BaseException | None) -> bool:
        return isinstance(error, exc.TimeoutError)  # Every pooled connection is in use.

    def close(self) -> None:
        for (process, _), engine in self._engines.copy().items():
            if process == os.getpid():
                engine.dispose()

    def _begin_on_live_connection(self, purpose: Purpose) -> Connection:
        # Beginning doubles as a ping: nothing has been written yet, so a second try is safe.
        engine = self._engine(for_listeners=False)
        connection = engine.connect()
        with suppress(exc.DBAPIError), deadline.limit(_STALE_SECONDS):
            return self._begin(connection, purpose)
        return self._begin(engine.connect(), purpose)

    def _begin(self, connection: Connection, purpose: Purpose) -> Connection:
        try:
            _send(connection, self.begin(purpose))
        except BaseException:
            connection.invalidate()
            connection.close()
            raise
        return connection

    def _engine(self, *, for_listeners: bool) -> Engine:
        """Listeners have a pool of their own, so that no other call replaces a broken connection before they notice."""
        key = os.getpid(), for_listeners
        return self._engines.get(key) or self._engines.setdefault(
            key,
            create_engine(
                creator=self._connect_in_time,
                pool_size=8,
                max_overflow=0,
                pool_timeout=0.2,
                pool_use_lifo=True,
                **ENGINE_OPTIONS,
                **self._engine_options,
            ),
        )

    def _connect_in_time(self) -> Any:
        outcome = run_on_daemon_thread(self.connect)
        if wait([outcome], deadline.remaining()).not_done:
            outcome.add_done_callback(lambda late: late.exception() or late.result().close())
            raise TimeoutError("the server did not answer in time")
        return outcome.result()


def _send(connection: Connection, statements: Sequence[str]) -> None:
    for statement in statements:
        connection.exec_driver_sql(statement)
