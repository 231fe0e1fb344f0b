"""Putting one question to several servers at once."""

from collections.abc import Callable, Collection
from concurrent.futures import Future, wait
from functools import partial
from time import monotonic
from typing import Generic, TypeVar

import redis

from cronkit.stores.redis.connection import Connection
from cronkit.stores.redis.errand import start_errand
from cronkit.stores.redis.failures import describe
from cronkit.stores.redis.pool import Pool
from cronkit.stores.redis.settings import Address, Login

T = TypeVar("T")

ANSWER_TIME = 1.5


class Panel(Generic[T]):
    def __init__(self, role: str, login: Login, question: Callable[[Connection], T]) -> None:
        self._role = role
        self._login = login
        self._question = question
        self._pools: dict[Address, Pool] = {}
        self._silent: dict[Address, Future[T]] = {}
        """Servers that did not answer last time, each with the latest try."""

    def ask(self, addresses: Collection[Address], deadline: float) -> dict[Address, T]:
        """The answers, of which there is at least one. While most servers answer, the silent ones delay nothing."""
        deadline = min(deadline, monotonic() + ANSWER_TIME)
        tries = {address: self._try(address, deadline) for address in addresses}
        wait([future for address, future in tries.items() if address not in self._silent], deadline - monotonic())
        if 2 * sum(map(_answered, tries.values())) <= len(tries):
            wait(tries.values(), deadline - monotonic())
        answers = {address: future.result() for address, future in tries.items() if _answered(future)}
        self._silent = {address: future for address, future in tries.items() if address not in answers}
        if not answers:
            causes = "; ".join(f"{address}: {_cause(future)}" for address, future in tries.items())
            raise redis.ConnectionError(f"no {self._role} named a primary ({causes})")
        return answers

    def close(self) -> None:
        for pool in list(self._pools.values()):
            pool.clear()

    def _try(self, address: Address, deadline: float) -> Future[T]:
        latest = self._silent.get(address)
        if latest and not latest.done():
            return latest
        if latest and _answered(latest):
            self._silent.pop(address, None)
        return start_errand(partial(self._ask_one, address, deadline))

    def _ask_one(self, address: Address, deadline: float) -> T:
        with self._pools.setdefault(address, Pool(self._login)).borrow(address, deadline) as connection:
            return self._question(connection)


def _answered(future: Future[T]) -> bool:
    return future.done() and future.exception() is None


def _cause(future: Future[T]) -> str:
    error = future.exception() if future.done() else None
    return describe(error) if error else "Timeout"
