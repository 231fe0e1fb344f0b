"""Sending one query to several sentinels or cluster nodes at once."""

from collections.abc import Callable, Collection
from concurrent.futures import Future, wait
from functools import partial
from time import monotonic
from typing import Generic, TypeVar

import redis

from cronkit.stores.daemon_thread import run_on_daemon_thread
from cronkit.stores.redis.connection import RedisConnection
from cronkit.stores.redis.errors import describe
from cronkit.stores.redis.pool import ConnectionPool
from cronkit.stores.redis.settings import Address, Login

T = TypeVar("T")

QUERY_TIMEOUT = 1.5


class ParallelQuery(Generic[T]):
    def __init__(self, role: str, login: Login, query: Callable[[RedisConnection], T]) -> None:
        self._role = role
        self._login = login
        self._query = query
        self._pools: dict[Address, ConnectionPool] = {}
        self._unresponsive: dict[Address, Future[T]] = {}
        """Servers that did not answer last time, each with the latest try."""

    def ask(self, addresses: Collection[Address], deadline: float) -> dict[Address, T]:
        """The answers, of which there is at least one.

        A server that did not answer last time is waited for only if the others make no majority.
        """
        deadline = min(deadline, monotonic() + QUERY_TIMEOUT)
        tries = {address: self._try(address, deadline) for address in addresses}
        wait([future for address, future in tries.items() if address not in self._unresponsive], deadline - monotonic())
        if 2 * sum(map(_answered, tries.values())) <= len(tries):
            wait(tries.values(), deadline - monotonic())
        answers = {address: future.result() for address, future in tries.items() if _answered(future)}
        self._unresponsive = {address: future for address, future in tries.items() if address not in answers}
        if not answers:
            causes = "; ".join(f"{address}: {_cause(future)}" for address, future in tries.items())
            raise redis.ConnectionError(f"no {self._role} named a primary ({causes})")
        return answers

    def close(self) -> None:
        for pool in list(self._pools.values()):
            pool.clear()

    def _try(self, address: Address, deadline: float) -> Future[T]:
        latest = self._unresponsive.get(address)
        if latest and not latest.done():
            return latest
        if latest and _answered(latest):
            self._unresponsive.pop(address, None)
        return run_on_daemon_thread(partial(self._ask_one, address, deadline))

    def _ask_one(self, address: Address, deadline: float) -> T:
        with self._pools.setdefault(address, ConnectionPool(self._login)).borrow(address, deadline) as connection:
            return self._query(connection)


def _answered(future: Future[T]) -> bool:
    return future.done() and future.exception() is None


def _cause(future: Future[T]) -> str:
    error = future.exception() if future.done() else None
    return describe(error) if error else "Timeout"
