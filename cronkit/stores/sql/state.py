"""A namespace's own row, which every call reads first."""

from functools import cache
from typing import NamedTuple

from sqlalchemy import Executable, bindparam, literal_column, select
from sqlalchemy.exc import DBAPIError

from cronkit.errors import StoreVersionError
from cronkit.stores.contract import FORMAT, Stamp
from cronkit.stores.sql.database import NoTables, Transaction
from cronkit.stores.sql.schema import Namespace, namespaces


class State(NamedTuple):
    now: float
    created: int = 0
    revision: int = 0
    last_notice: int = 0
    format: int = FORMAT

    @property
    def stamp(self) -> Stamp:
        return Stamp(self.now, self.created, self.revision)


def read_state(transaction: Transaction, namespace: Namespace, *, lock: bool = False) -> State:
    database = transaction.database
    try:
        if lock:
            # A statement of its own, so that the clock is read after the wait.
            database.lock(transaction.connection, namespace.id)
        found = transaction.fetch(_query(database.clock), namespace=namespace.id)
    except DBAPIError as error:
        if database.is_missing_table(error.orig):
            raise NoTables from None
        raise
    if not found:
        return empty_state(transaction)
    stored_format, now, *counters = found[0]
    if stored_format > FORMAT:
        raise StoreVersionError(
            f"{database.name} holds format {stored_format}, and this cronkit reads up to {FORMAT}. Upgrade cronkit."
        )
    return State(float(now), *counters)._replace(format=stored_format)


def empty_state(transaction: Transaction) -> State:
    return State(float(transaction.connection.exec_driver_sql(f"SELECT {transaction.database.clock}").scalar_one()))


def write_state(transaction: Transaction, namespace: Namespace, state: State) -> None:
    transaction.put(namespaces, [(namespace.id, state.format, state.created, state.revision, state.last_notice)])


@cache
def _query(clock: str) -> Executable:
    c = namespaces.c
    return select(c.format, literal_column(clock), c.created, c.revision, c.last_notice).where(
        c.namespace == bindparam("namespace")
    )
