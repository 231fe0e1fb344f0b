"""Running commands on the primary, wherever it is, and making sure of writes."""

from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any, TypeVar

import redis

from cronkit.stores.redis.cluster import Cluster
from cronkit.stores.redis.connection import Argument, Connection
from cronkit.stores.redis.failures import is_wrong_server, translate
from cronkit.stores.redis.layout import Keys
from cronkit.stores.redis.pool import Pool
from cronkit.stores.redis.primary import ElectedPrimary, FixedPrimary
from cronkit.stores.redis.scripts import SWAP, TOUCH, Script
from cronkit.stores.redis.sentinel import Sentinels
from cronkit.stores.redis.settings import Settings

T = TypeVar("T")

CALL_TIME = 4.5
"""Seconds for a call, from finding the primary to confirming the write."""


class Server:
    def __init__(self, name: str, settings: Settings, keys: Keys) -> None:
        self.name = name
        self.keys = keys
        self.login = settings.login
        self._pool = Pool(settings.login)
        self._primary = _primary(settings, keys)
        self._failed_swaps = 0
        self._settled_swaps = 0

    @property
    def generation(self) -> int:
        return self._pool.generation

    def run(self, script: Script, *arguments: Argument, keys: Sequence[str] = (), deadline: float | None = None) -> Any:
        def action(connection: Connection) -> Any:
            reply = script(connection, [*self.keys.shared, *keys], *arguments)
            self._settle(connection)
            return reply

        return self.use(action, deadline=deadline)

    def swap(self, keys: list[str], arguments: list[Argument]) -> Any:
        def action(connection: Connection) -> Any:
            try:
                reply = SWAP(connection, keys, *arguments)
                judged, refused = reply[3:]
                if judged > len(refused):
                    self._primary.confirm(connection)
                else:
                    self._settle(connection)
            except (redis.ConnectionError, redis.TimeoutError):
                self._failed_swaps += 1
                raise
            return reply

        return self.use(action)

    def use(self, action: Callable[[Connection], T], *, pool: Pool | None = None, deadline: float | None = None) -> T:
        deadline = deadline or monotonic() + CALL_TIME
        try:
            try:
                return self._attempt(action, pool or self._pool, deadline)
            except redis.ResponseError as error:
                if pool or not is_wrong_server(error):
                    raise
            return self._attempt(action, self._pool, deadline)
        except redis.RedisError as error:
            raise translate(error, self.name) from None

    def close(self) -> None:
        self._pool.clear()
        self._primary.close()

    def _attempt(self, action: Callable[[Connection], T], pool: Pool, deadline: float) -> T:
        try:
            with pool.borrow(self._primary.find(deadline), deadline) as connection:
                return action(connection)
        except redis.RedisError:
            pool.clear()
            self._primary.doubt()
            raise

    def _settle(self, connection: Connection) -> None:
        """A caller who reads back a swap that raised will take it as done, so it must be confirmed first."""
        failed_swaps = self._failed_swaps
        if failed_swaps != self._settled_swaps:
            TOUCH(connection, self.keys.shared)
            self._primary.confirm(connection)
            self._settled_swaps = failed_swaps


def _primary(settings: Settings, keys: Keys) -> FixedPrimary | ElectedPrimary:
    if settings.kind == "sentinel":
        return ElectedPrimary(Sentinels(settings))
    if settings.kind == "cluster":
        return ElectedPrimary(Cluster(settings, keys.rows))
    return FixedPrimary(settings.addresses[0], settings.login)
