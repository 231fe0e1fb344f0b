"""Idle connections. A thread that finds none opens its own, so nobody waits."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import redis

from cronkit.stores.redis.connection import RedisConnection
from cronkit.stores.redis.settings import Address, Login

MOST_IDLE = 32


class ConnectionPool:
    def __init__(self, login: Login, *, reconnect: bool = True) -> None:
        """With `reconnect=False`, finding a broken connection raises. A listener must know that it was cut off."""
        self.generation = 0
        """Rises whenever the server behind these connections may have been replaced."""
        self._login = login
        self._reconnect = reconnect
        self._idle: list[RedisConnection] = []

    @contextmanager
    def borrow(self, address: Address, deadline: float) -> Iterator[RedisConnection]:
        connection = self._take(address) or RedisConnection(address, self._login, deadline)
        connection.deadline = deadline
        generation = self.generation
        try:
            yield connection
        except BaseException:
            connection.close()
            raise
        if generation == self.generation and len(self._idle) < MOST_IDLE:
            self._idle.append(connection)
        else:
            connection.close()

    def clear(self) -> None:
        self.generation += 1
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _take(self, address: Address) -> RedisConnection | None:
        try:
            connection = self._idle.pop()
        except IndexError:
            return None
        if connection.address == address and not connection.is_broken():
            return connection
        connection.close()
        self.clear()
        if not self._reconnect:
            raise redis.ConnectionError(f"The connection to {connection.address} was lost")
        return None
