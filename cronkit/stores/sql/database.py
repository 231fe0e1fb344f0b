"""What the store needs from each kind of database, and the retries and errors that they share."""

import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from sqlalchemy import Column, Connection, Executable, Table
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from cronkit.errors import StoreUnavailable
from cronkit.stores.sql import deadline

T = TypeVar("T")
Values = Sequence[tuple[Any, ...]]
Purpose = Literal["read", "write", "listen"]
"""A read sees one snapshot. A listener's statements stand alone, so that a poll is one round trip."""

ENGINE_OPTIONS: dict[str, Any] = {
    # Each database sends its own BEGIN and COMMIT statements, so SQLAlchemy must send none.
    "isolation_level": "AUTOCOMMIT",
    "skip_autocommit_rollback": True,
    "pool_reset_on_return": None,
    "hide_parameters": True,
}


class NoTables(Exception):
    """cronkit has never written to this database."""


@dataclass
class Transaction:
    """Committed if anything was put or removed, and otherwise rolled back."""

    database: "Database"
    connection: Connection
    wrote: bool = False

    def fetch(self, query: Executable, **parameters: Any) -> Sequence[Any]:
        return self.connection.execute(query, parameters).all()

    def put(self, table: Table, values: Values) -> None:
        """Insert or overwrite whole rows."""
        if values:
            self.wrote = True
            self.database.put(self.connection, table, values)

    def remove(self, columns: tuple[Column[Any], ...], values: Values) -> None:
        """Delete the rows in which these columns, which begin the primary key, have any of these values."""
        if values:
            self.wrote = True
            self.database.remove(self.connection, columns, values)


class Database(ABC):
    name: str
    clock: str
    """SQL for the time in milliseconds since the Unix epoch."""
    driver_error: type[Exception]
    poll_seconds = 0.05

    def run(self, purpose: Purpose, work: Callable[[Transaction], T]) -> T:
        def attempt() -> T:
            with self.transaction(purpose) as transaction:
                return work(transaction)

        return self.retry_while_busy(attempt)

    def retry_while_busy(self, attempt: Callable[[], T]) -> T:
        """Repeat while the database is busy, and turn any other failure into `StoreUnavailable`."""
        pause = 0.001
        with deadline.limit():
            while True:
                try:
                    return attempt()
                except (SQLAlchemyError, OSError, self.driver_error) as error:
                    cause = error.orig if isinstance(error, DBAPIError) and error.orig else error
                    if not (self.is_busy(cause) and deadline.remaining()):
                        reason = " ".join(str(cause).split()) or type(cause).__name__
                        # A driver's traceback has the password among its local variables.
                        raise StoreUnavailable(f"Cannot use {self.name}: {reason}") from None
                # Pauses stay short, or a steady writer would starve the others.
                time.sleep(random.uniform(0, pause))
                pause = min(pause * 1.2, 0.01)

    @abstractmethod
    def transaction(self, purpose: Purpose) -> AbstractContextManager[Transaction]: ...

    @abstractmethod
    def lock(self, connection: Connection, namespace: bytes) -> None:
        """Keep the namespace's other writers out until the transaction ends."""

    @abstractmethod
    def put(self, connection: Connection, table: Table, values: Values) -> None: ...

    @abstractmethod
    def remove(self, connection: Connection, columns: tuple[Column[Any], ...], values: Values) -> None: ...

    @abstractmethod
    def create_tables(self) -> None:
        """Others may be doing the same at this moment."""

    @abstractmethod
    def is_busy(self, error: BaseException | None) -> bool:
        """Whether the transaction lost a race, and certainly changed nothing."""

    @abstractmethod
    def is_missing_table(self, error: BaseException | None) -> bool: ...

    @abstractmethod
    def warnings(self, transaction: Transaction) -> list[str]: ...

    @abstractmethod
    def close(self) -> None: ...


def overwritten_columns(table: Table) -> list[str]:
    """What an upsert sets. SQL demands something, even of a table that is all key."""
    return [column.name for column in table.c if not column.primary_key] or table.c.keys()[-1:]
