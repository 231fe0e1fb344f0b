"""postgresql://, through psycopg."""

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import (
    ARRAY,
    Column,
    Connection,
    Executable,
    Select,
    Table,
    bindparam,
    delete,
    false,
    func,
    select,
    text,
    tuple_,
)
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.schema import CreateTable

from cronkit.errors import UsageError
from cronkit.stores.contract import FORMAT
from cronkit.stores.sql import deadline
from cronkit.stores.sql.database import Purpose, Transaction, Values, overwritten_columns
from cronkit.stores.sql.schema import TABLES, namespaces
from cronkit.stores.sql.server import LOCK_SECONDS, STALL_SECONDS, ServerDatabase

T = TypeVar("T")

# Set for each transaction rather than for the session, which a pooler such as PgBouncer shares with other programs.
_SETTINGS = "; ".join(
    f"SET LOCAL {setting}"
    for setting in [
        f"idle_in_transaction_session_timeout = '{STALL_SECONDS}s'",
        f"tcp_user_timeout = '{STALL_SECONDS}s'",  # A client that stalls while it receives is not idle.
        f"statement_timeout = '{LOCK_SECONDS}s'",
        # A walk along a primary key is always the right plan here, whatever stale statistics suggest.
        *(f"enable_{plan} = off" for plan in ("seqscan", "bitmapscan", "sort", "hashjoin", "mergejoin")),
        "jit = off",
    ]
)
_SYNCHRONOUS_COMMIT = (
    "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"
)
_LOCK = (
    insert(namespaces)
    .values(format=FORMAT, created=0, revision=0, last_notice=0)
    # Locks an existing row without rewriting it.
    .on_conflict_do_update(index_elements=namespaces.primary_key, set_={"format": FORMAT}, where=false())
)
_CREATION_LOCK = int.from_bytes(b"cronkit")


class _PostgreSqlConnection(psycopg.Connection[Any]):
    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        return super().wait(self._until_deadline(gen), *args, **kwargs)

    def _until_deadline(self, steps: PQGen[T]) -> PQGen[T]:
        """psycopg has no read timeout, but it resumes this generator several times a second while it waits."""
        try:
            waiting_for = next(steps)
            while (ready := (yield waiting_for)) or deadline.remaining():
                waiting_for = steps.send(ready)
        except StopIteration as finished:
            result: T = finished.value
            return result
        self.close()
        raise psycopg.OperationalError("the server did not answer in time")


class PostgreSql(ServerDatabase):
    clock = "extract(epoch FROM clock_timestamp()) * 1000"
    driver_error = psycopg.Error

    def __init__(self, url: str) -> None:
        super().__init__(url, {"url": "postgresql+psycopg://", "use_native_hstore": False})
        try:
            options = conninfo_to_dict(url)
        except (psycopg.Error, UnicodeError):
            raise UsageError(
                f"{self.name} is not a URL that libpq accepts. Write postgresql://user:password@host:5432/database, "
                "with %25 for a percent sign, and check the names of any options."
            ) from None
        self._options: dict[str, Any] = {"connect_timeout": 3, "fallback_application_name": "cronkit", **options}
        self._options["client_encoding"] = "utf8"

    def connect(self) -> Any:
        # ClientCursor sends each statement as one message. A client that stalls between the several messages of the
        # extended protocol counts as active, and no timeout would release its locks.
        return _PostgreSqlConnection.connect(autocommit=True, cursor_factory=psycopg.ClientCursor, **self._options)

    def begin(self, purpose: Purpose) -> Sequence[str]:
        if purpose == "write":
            return [f"BEGIN ISOLATION LEVEL READ COMMITTED; {_SETTINGS}; {_SYNCHRONOUS_COMMIT}"]
        return [f"BEGIN ISOLATION LEVEL REPEATABLE READ; {_SETTINGS}"]

    def lock(self, connection: Connection, namespace: bytes) -> None:
        connection.execute(_LOCK, {"namespace": namespace})

    def put(self, connection: Connection, table: Table, values: Values) -> None:
        connection.execute(_upsert(table), _as_arrays(values))

    def remove(self, connection: Connection, columns: tuple[Column[Any], ...], values: Values) -> None:
        connection.execute(_delete(columns), _as_arrays(values))

    def create_tables(self) -> None:
        with self.transaction("write") as transaction:
            # IF NOT EXISTS alone fails when two sessions run it at once.
            transaction.fetch(select(func.pg_advisory_xact_lock(_CREATION_LOCK)))
            for table in TABLES:
                transaction.connection.execute(CreateTable(table, if_not_exists=True))
            transaction.wrote = True

    def is_missing_table(self, error: BaseException | None) -> bool:
        return isinstance(error, psycopg.errors.UndefinedTable)

    def warnings(self, transaction: Transaction) -> list[str]:
        [(fsync,)] = transaction.fetch(text("SHOW fsync"))
        if fsync == "off":
            return ["PostgreSQL has fsync = off, so a power cut can lose claims and repeat a tick. Set fsync = on."]
        return []


def _unnested(columns: Sequence[Column[Any]]) -> Select[Any]:
    """Rows made from one array for each column, so that one statement serves a batch of any size."""
    return select(*(func.unnest(bindparam(f"array{n}", type_=ARRAY(column.type))) for n, column in enumerate(columns)))


def _as_arrays(values: Values) -> dict[str, list[Any]]:
    return {f"array{n}": list(column) for n, column in enumerate(zip(*values, strict=True))}


@cache
def _upsert(table: Table) -> Executable:
    statement = insert(table).from_select(table.c.keys(), _unnested(list(table.c)))
    changes = {name: statement.excluded[name] for name in overwritten_columns(table)}
    return statement.on_conflict_do_update(index_elements=table.primary_key, set_=changes)


@cache
def _delete(columns: tuple[Column[Any], ...]) -> Executable:
    return delete(columns[0].table).where(tuple_(*columns).in_(_unnested(columns)))
