"""A numbered log of the newest notices. Writers hold the namespace's lock, so numbers commit in order."""

from sqlalchemy import bindparam, select

from cronkit.stores.sql.database import Transaction
from cronkit.stores.sql.schema import Namespace, notices
from cronkit.stores.sql.state import State

KEPT = 1000

_BETWEEN = (
    select(notices.c.notice)
    .where(notices.c.namespace == bindparam("namespace"), notices.c.number.between(bindparam("low"), bindparam("high")))
    .order_by(notices.c.number)
)


def add_notice(transaction: Transaction, namespace: Namespace, state: State, notice: bytes) -> State:
    number = state.last_notice + 1
    transaction.put(notices, [(namespace.id, number, notice)])
    if number > KEPT:
        transaction.remove((notices.c.namespace, notices.c.number), [(namespace.id, number - KEPT)])
    return state._replace(last_notice=number)


def _may_have_missed(cursor: State, state: State) -> bool:
    return (
        cursor.created not in (0, state.created)
        or state.revision < cursor.revision
        or not 0 <= state.last_notice - cursor.last_notice <= KEPT
    )


def read_notices(transaction: Transaction, namespace: Namespace, cursor: State, state: State) -> list[bytes] | None:
    """The notices between two states, or None if some are gone."""
    if _may_have_missed(cursor, state):
        return None
    expected = state.last_notice - cursor.last_notice
    if not expected:
        return []
    found = transaction.fetch(_BETWEEN, namespace=namespace.id, low=cursor.last_notice + 1, high=state.last_notice)
    return [notice for (notice,) in found] if len(found) == expected else None
