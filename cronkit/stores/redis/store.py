"""The store contract, on Redis."""

import os
from collections.abc import Sequence
from operator import methodcaller
from typing import Any

from cronkit.stores.contract import BATCH, HISTORY, Page, Place, Row, Stamp, Tally, Write
from cronkit.stores.redis.index import Index
from cronkit.stores.redis.layout import Keys, pack_swap, to_row, to_stamp
from cronkit.stores.redis.notices import Notices
from cronkit.stores.redis.risks import find_risks
from cronkit.stores.redis.scripts import HEAD, READ, READ_HISTORY
from cronkit.stores.redis.server import Server
from cronkit.stores.redis.settings import parse_url
from cronkit.stores.urls import redact


class RedisStore:
    """A script stops early rather than block Redis with large bodies, so several calls here loop over the rest."""

    def __init__(self, url: str, namespace: str) -> None:
        self._settings = parse_url(url)
        self._keys = Keys(namespace)
        self.name = redact(url)
        self._start()

    def read(self, keys: Sequence[str]) -> tuple[Stamp, list[Row | None]]:
        self._leave_parent()
        values: list[bytes | None] = []
        while True:
            reply = self._server.run(READ, *keys[len(values) :])
            values += reply[3]
            if len(values) == len(keys):
                break
        rows = [None if value is None else to_row(key, value) for key, value in zip(keys, values, strict=True)]
        return to_stamp(reply), rows

    def swap(
        self,
        writes: Sequence[Write],
        *,
        notice: bytes | None = None,
        window: tuple[int, int] | None = None,
        atomic: bool = False,
    ) -> tuple[Stamp, dict[str, Row | None]]:
        self._leave_parent()
        current: dict[str, Row | None] = {}
        while True:
            reply = self._server.swap(*pack_swap(self._keys, writes, notice, window, atomic))
            judged, refused = reply[3:]
            for number, value in refused:
                key = writes[number - 1].key
                current[key] = None if value is None else to_row(key, value)
            if judged == len(writes):
                return to_stamp(reply), current
            writes = writes[judged:]

    def scan(
        self,
        label: str,
        *,
        start: Place | None = None,
        until: int | None = None,
        limit: int = BATCH,
        reverse: bool = False,
    ) -> Page:
        self._leave_parent()
        return self._index.scan(label, start, until, limit, reverse)

    def tally(self, prefix: str) -> dict[str, Tally]:
        self._leave_parent()
        return self._index.tally(prefix)

    def history(self, keys: Sequence[str], limit: int = HISTORY) -> list[list[bytes]]:
        self._leave_parent()
        lists = [self._keys.history_prefix + key for key in keys]
        histories: list[list[bytes]] = []
        while True:
            left = lists[len(histories) :]
            found = self._server.run(READ_HISTORY, limit, keys=left)
            if left and not found:  # One list is too large to copy through Lua.
                found = [self._server.use(methodcaller("call", "LRANGE", left[0], 0, limit - 1))]
            histories += found
            if len(histories) == len(keys):
                return histories

    def listen(self, cursor: Any, timeout: float) -> tuple[Any, list[bytes] | None]:
        self._leave_parent()
        return self._notices.listen(cursor, timeout)

    def warnings(self) -> list[str]:
        self._leave_parent()
        self._server.run(HEAD)  # Refuses a newer format.
        return self._server.use(find_risks)

    def close(self) -> None:
        self._leave_parent()
        self._server.close()
        self._notices.close()

    def _start(self) -> None:
        self._server = Server(self.name, self._settings, self._keys)
        self._index = Index(self._server)
        self._notices = Notices(self._server)
        self._pid = os.getpid()

    def _leave_parent(self) -> None:
        """After a fork, the inherited connections are still the parent's."""
        if self._pid != os.getpid():
            self._start()
