"""memory://: a database that belongs to one store object, for tests."""

import sqlite3
import threading
import time
import weakref

from cronkit.stores.sql.sqlite import Sqlite, open_connection


class _Lasting(sqlite3.Connection):
    def close(self) -> None:
        """Really closing would discard the data."""
        self.rollback()


class Memory(Sqlite):
    name = "memory://"
    clock = "python_now()"
    poll_seconds = threading.TIMEOUT_MAX / 2  # Nobody else can write, so there is nothing to poll for.

    def __init__(self, url: str) -> None:
        self._lasting = open_connection(":memory:", _Lasting)
        # Python's clock, which time-machine moves.
        self._lasting.create_function("python_now", 0, lambda: time.time() * 1000)
        weakref.finalize(self, sqlite3.Connection.close, self._lasting).atexit = False
        super().__init__()

    def connect(self) -> sqlite3.Connection:
        return self._lasting

    def was_replaced(self) -> bool:
        return False
