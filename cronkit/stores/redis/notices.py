"""Waiting for notices. They are entries in a Redis stream.

An entry's id is the namespace's `created` and a running count, so a missed notice or lost data can be detected.
"""

from functools import partial
from math import ceil
from time import monotonic
from typing import NamedTuple

from cronkit.stores.redis.client import RedisClient
from cronkit.stores.redis.connection import RedisConnection
from cronkit.stores.redis.pool import ConnectionPool
from cronkit.stores.redis.scripts import HEAD, RESUME

LONGEST_BLOCK = 2.0
"""A longer wait is cut into pieces, so that a server which has gone silent is noticed in time."""


class StreamCursor(NamedTuple):
    created: int
    number: int
    generation: int


class Notices:
    def __init__(self, client: RedisClient) -> None:
        self._client = client
        self._pool = ConnectionPool(client.login, reconnect=False)

    def listen(self, cursor: StreamCursor | None, timeout: float) -> tuple[StreamCursor, list[bytes] | None]:
        if cursor is None:
            return self._client.use(self._resume, pool=self._pool), []
        end = monotonic() + timeout
        while True:
            cursor, notices = self._client.use(partial(self._wait, cursor, end), pool=self._pool)
            if notices != [] or monotonic() >= end:
                return cursor, notices

    def close(self) -> None:
        self._pool.clear()

    def _resume(self, connection: RedisConnection) -> StreamCursor:
        created, number = RESUME(connection, self._client.keys.shared)
        return StreamCursor(created, number, self._pool.generation)

    def _wait(
        self, cursor: StreamCursor, end: float, connection: RedisConnection
    ) -> tuple[StreamCursor, list[bytes] | None]:
        created, number = HEAD(connection, self._client.keys.shared)
        head = StreamCursor(created, number, self._pool.generation)
        if head.generation != cursor.generation or cursor.created not in (0, head.created) or head < cursor:
            return self._resume(connection), None
        notices = []
        block = 0 if cursor < head else min(end - monotonic(), LONGEST_BLOCK)
        for created, number, notice in self._read(connection, cursor, block):
            if (created, number) != ((cursor.created, cursor.number + 1) if cursor.created else (created, 0)):
                return self._resume(connection), None
            cursor = StreamCursor(created, number, cursor.generation)
            if number:  # Entry 0 only marks the namespace's creation.
                notices.append(notice)
        return (head, None) if cursor < head else (cursor, notices)

    def _read(self, connection: RedisConnection, after: StreamCursor, block: float) -> list[tuple[int, int, bytes]]:
        wait = ("BLOCK", ceil(block * 1000)) if block > 0 else ()
        streams = ("STREAMS", self._client.keys.notices, f"{after.created}-{after.number}")
        reply = connection.call("XREAD", *wait, *streams, blocks_for=max(block, 0))
        entries = [(entry_id.split(b"-"), fields) for entry_id, fields in reply[0][1]] if reply else []
        return [(int(created), int(number), fields[1]) for (created, number), fields in entries]
