"""One redis-py connection under a deadline. Nothing here sends a command twice."""

from time import monotonic
from typing import Any

import hiredis
import redis

from cronkit.stores.daemon_thread import run_on_daemon_thread
from cronkit.stores.redis.settings import Address, Login

TIMEOUT = 2.0
"""Seconds of silence after which a server counts as gone."""

Argument = str | bytes | int


class RedisConnection:
    def __init__(self, address: Address, login: Login, deadline: float) -> None:
        self.address = address
        self.deadline = deadline
        self._timeout = TIMEOUT
        self._driver = _driver_connection(address, login)
        try:
            run_on_daemon_thread(self._driver.connect).result(self._time_left(TIMEOUT))
        except TimeoutError:
            raise redis.TimeoutError(f"Timeout connecting to {address}") from None
        except UnicodeError:
            raise redis.ConnectionError(f"{address.host!r} is not a valid host name") from None

    def call(self, *command: Argument, blocks_for: float = 0) -> Any:
        timeout = self._time_left(TIMEOUT + blocks_for)
        if timeout != self._timeout:
            self._driver.update_current_socket_timeout(timeout)
            self._timeout = timeout
        # redis-py's own packer visits every argument in Python, which would triple the cost of a large swap.
        packed = hiredis.pack_command(command)  # type: ignore[arg-type]
        self._driver.send_packed_command([packed], check_health=False)
        return self._driver.read_response()

    def is_broken(self) -> bool:
        try:
            return not self._driver.is_connected or bool(self._driver.can_read())
        except redis.ConnectionError:
            return True

    def close(self) -> None:
        self._driver.disconnect()

    def _time_left(self, most: float) -> float:
        left = self.deadline - monotonic()
        if left <= 0:
            raise redis.TimeoutError(f"Timeout waiting for {self.address}")
        return min(left, most)


def _driver_connection(address: Address, login: Login) -> Any:
    options: dict[str, Any] = {
        "username": login.username,
        "password": login.password,
        "db": login.db,
        "socket_timeout": TIMEOUT,
        "socket_connect_timeout": TIMEOUT,
        "protocol": 2,
        "driver_info": None,
    }
    kind: type[Any]
    if address.port is None:
        kind, place = redis.UnixDomainSocketConnection, {"path": address.host}
    else:
        kind, place = redis.SSLConnection if login.tls else redis.Connection, address._asdict()
    return kind(**place, **options, **(login.tls or {}))
