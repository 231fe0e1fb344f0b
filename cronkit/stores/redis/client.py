"""Running commands on the primary, wherever it is, and confirming that writes reached its replicas."""

from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any, TypeVar

import redis

from cronkit.stores.redis.cluster import Cluster
from cronkit.stores.redis.connection import Argument, RedisConnection
from cronkit.stores.redis.errors import is_wrong_server, translate
from cronkit.stores.redis.layout import Keys
from cronkit.stores.redis.pool import ConnectionPool
from cronkit.stores.redis.primary import DiscoveredPrimary, FixedPrimary
from cronkit.stores.redis.scripts import SWAP, TOUCH, Script
from cronkit.stores.redis.sentinel import Sentinels
from cronkit.stores.redis.settings import Settings

T = TypeVar("T")

CALL_TIMEOUT = 4.5
"""Seconds for a call, from finding the primary to confirming the write."""


class RedisClient:
    def __init__(self, name: str, settings: Settings, keys: Keys) -> None:
        self.name = name
        self.keys = keys
        self.login = settings.login
        self._pool = ConnectionPool(settings.login)
        self._primary = _primary(settings, keys)
        self._failed_swaps = 0
        self._failed_swaps_confirmed = 0

    @property
    def generation(self) -> int:
        return self._pool.generation

    def run(self, script: Script, *arguments: Argument, keys: Sequence[str] = (), deadline: float | None = None) -> Any:
        def action(connection: RedisConnection) -> Any:
            reply = script(connection, [*self.keys.shared, *keys], *arguments)
            self._confirm_failed_swaps(connection)
            return reply

        return self.use(action, deadline=deadline)

    def swap(self, keys: list[str], arguments: list[Argument]) -> Any:
        def action(connection: RedisConnection) -> Any:
            try:
                reply = SWAP(connection, keys, *arguments)
                checked, refused = reply[3:]
                if checked > len(refused):
                    self._primary.confirm(connection)
                else:
                    self._confirm_failed_swaps(connection)
            except (redis.ConnectionError, redis.TimeoutError):
                self._failed_swaps += 1
                raise
            return reply

        return self.use(action)

    def use(
        self,
        action: Callable[[RedisConnection], T],
        *,
        pool: ConnectionPool | None = None,
        deadline: float | None = None,
    ) -> T:
        deadline = deadline or monotonic() + CALL_TIMEOUT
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

    def _attempt(self, action: Callable[[RedisConnection], T], pool: ConnectionPool, deadline: float) -> T:
        try:
            with pool.borrow(self._primary.find(deadline), deadline) as connection:
                return action(connection)
        except redis.RedisError:
            pool.clear()
            self._primary.expire_cache()
            raise

    def _confirm_failed_swaps(self, connection: RedisConnection) -> None:
        """A swap that raised may still have been applied, on the primary alone.

        A caller who reads that write back will rely on it, so the replicas must confirm it before any reply returns.
        """
        failed_swaps = self._failed_swaps
        if failed_swaps != self._failed_swaps_confirmed:
            TOUCH(connection, self.keys.shared)
            self._primary.confirm(connection)
            self._failed_swaps_confirmed = failed_swaps


def _primary(settings: Settings, keys: Keys) -> FixedPrimary | DiscoveredPrimary:
    if settings.kind == "sentinel":
        return DiscoveredPrimary(Sentinels(settings))
    if settings.kind == "cluster":
        return DiscoveredPrimary(Cluster(settings, keys.rows))
    return FixedPrimary(settings.addresses[0], settings.login)
