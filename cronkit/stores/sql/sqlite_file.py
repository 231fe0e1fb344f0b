"""sqlite:///: a file that every process on one machine can share."""

import os
import sqlite3
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from cronkit.errors import UsageError
from cronkit.stores.sql.sqlite import Sqlite, open_connection
from cronkit.stores.urls import redact

_PREFIX = "sqlite:///"


class SqliteFile(Sqlite):
    clock = "round((julianday('now') - 2440587.5) * 86400000)"

    def __init__(self, url: str) -> None:
        self._path = _path_of(url)
        self._opened: tuple[int, int] | None = None
        self.name = _PREFIX + quote(os.fsencode(self._path))
        super().__init__()

    def connect(self) -> sqlite3.Connection:
        self._opened = self._identity()
        # Until a swap creates the file, an empty database stands in for it.
        connection = open_connection(f"{self._path.as_uri()}?mode=rw" if self._opened else ":memory:")
        try:
            connection.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def was_replaced(self) -> bool:
        return self._identity() != self._opened

    def create_tables(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        # SQLite creates the file, because closing a descriptor of our own would drop this process's locks on it.
        with self._thread_lock:
            open_connection(f"{self._path.as_uri()}?mode=rwc").close()
        with self.connection() as connection:
            connection.exec_driver_sql("BEGIN EXCLUSIVE")
            if not self._path.stat().st_size:
                # The file is new. A process that still has a deleted file of the same name open keeps that file's
                # write-ahead log index (-shm) in use, and the new file must not share it.
                Path(f"{self._path.resolve()}-shm").unlink(missing_ok=True)
            connection.exec_driver_sql("ROLLBACK")
            connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()
        super().create_tables()

    def _identity(self) -> tuple[int, int] | None:
        try:
            status = self._path.stat()
        except FileNotFoundError:
            return None
        return status.st_dev, status.st_ino


def _path_of(url: str) -> Path:
    path = os.fsdecode(unquote_to_bytes(url.removeprefix(_PREFIX)))
    if not url.startswith(_PREFIX) or "?" in url or "\0" in path or path in ("", ":memory:"):
        raise UsageError(
            f"{redact(url)!r} does not name a SQLite file. Write sqlite:///relative/path.db or "
            "sqlite:////absolute/path.db, with no options, or memory:// for a store that is not kept."
        )
    return Path(os.path.expanduser(path)).absolute()
