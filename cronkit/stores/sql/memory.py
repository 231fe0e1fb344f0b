"""memory://: a database that belongs to one store object, for tests."""

import sqlite3
import threading
import time
import weakref

from cronkit.stores.sql.sqlite import Sqlite, open_connection


class _KeptOpenConnection(sqlite3.Connection):
    def close(self) -> None:
        """Really closing would discard the data."""
        self.rollback()


class Memory(Sqlite):
    name = "memory://"
    clock = "python_now()"
    poll_seconds = threading.TIMEOUT_MAX / 2  # Nobody else can write, so there is nothing to poll for.

    def __init__(self, url: str) -> None:
        self._kept_open = open_connection(":memory:", _KeptOpenConnection)
        # Python's clock, which time-machine moves.
        self._kept_open.create_function("python_now", 0, lambda: time.time() * 1000)
        weakref.finalize(self, sqlite3.Connection.close, self._kept_open).atexit = False
        super().__init__()

    def connect(self) -> sqlite3.Connection:
        return self._kept_open

    def was_replaced(self) -> bool:
        return False
