"""Waiting for notices. An entry's id is the namespace's `created` and a count, so a gap or a loss shows."""

from functools import partial
from math import ceil
from time import monotonic
from typing import NamedTuple

from cronkit.stores.redis.connection import Connection
from cronkit.stores.redis.pool import Pool
from cronkit.stores.redis.scripts import HEAD, RESUME
from cronkit.stores.redis.server import Server

LONGEST_BLOCK = 2.0
"""A longer wait is cut into pieces, so that a server which has gone silent is noticed in time."""


class Cursor(NamedTuple):
    created: int
    number: int
    generation: int


class Notices:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._pool = Pool(server.login, mend=False)

    def listen(self, cursor: Cursor | None, timeout: float) -> tuple[Cursor, list[bytes] | None]:
        if cursor is None:
            return self._server.use(self._resume, pool=self._pool), []
        end = monotonic() + timeout
        while True:
            cursor, notices = self._server.use(partial(self._wait, cursor, end), pool=self._pool)
            if notices != [] or monotonic() >= end:
                return cursor, notices

    def close(self) -> None:
        self._pool.clear()

    def _resume(self, connection: Connection) -> Cursor:
        created, number = RESUME(connection, self._server.keys.shared)
        return Cursor(created, number, self._pool.generation)

    def _wait(self, cursor: Cursor, end: float, connection: Connection) -> tuple[Cursor, list[bytes] | None]:
        created, number = HEAD(connection, self._server.keys.shared)
        head = Cursor(created, number, self._pool.generation)
        if head.generation != cursor.generation or cursor.created not in (0, head.created) or head < cursor:
            return self._resume(connection), None
        notices = []
        block = 0 if cursor < head else min(end - monotonic(), LONGEST_BLOCK)
        for created, number, notice in self._read(connection, cursor, block):
            if (created, number) != ((cursor.created, cursor.number + 1) if cursor.created else (created, 0)):
                return self._resume(connection), None
            cursor = Cursor(created, number, cursor.generation)
            if number:  # Entry 0 only marks the namespace's creation.
                notices.append(notice)
        return (head, None) if cursor < head else (cursor, notices)

    def _read(self, connection: Connection, after: Cursor, block: float) -> list[tuple[int, int, bytes]]:
        wait = ("BLOCK", ceil(block * 1000)) if block > 0 else ()
        streams = ("STREAMS", self._server.keys.notices, f"{after.created}-{after.number}")
        reply = connection.call("XREAD", *wait, *streams, blocks_for=max(block, 0))
        entries = [(entry_id.split(b"-"), fields) for entry_id, fields in reply[0][1]] if reply else []
        return [(int(created), int(number), fields[1]) for (created, number), fields in entries]
