"""One store for SQLite, PostgreSQL, MySQL and memory://."""

from cronkit.stores.sql.store import SqlStore

__all__ = ["SqlStore"]
