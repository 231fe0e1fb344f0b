"""The store contract, on Redis."""

import os
from collections.abc import Sequence
from operator import methodcaller
from typing import Any

from cronkit.stores.contract import BATCH, HISTORY, Page, Place, Row, Stamp, Tally, Write
from cronkit.stores.redis.client import RedisClient
from cronkit.stores.redis.config_warnings import config_warnings
from cronkit.stores.redis.index import Index
from cronkit.stores.redis.layout import Keys, pack_swap, to_row, to_stamp
from cronkit.stores.redis.notices import Notices
from cronkit.stores.redis.scripts import HEAD, RAISE_FORMAT, READ, READ_HISTORY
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
        self._reset_after_fork()
        values: list[bytes | None] = []
        while True:
            reply = self._client.run(READ, *keys[len(values) :])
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
        self._reset_after_fork()
        current: dict[str, Row | None] = {}
        while True:
            reply = self._client.swap(*pack_swap(self._keys, writes, notice, window, atomic))
            checked, refused = reply[3:]
            for number, value in refused:
                key = writes[number - 1].key
                current[key] = None if value is None else to_row(key, value)
            if checked == len(writes):
                return to_stamp(reply), current
            writes = writes[checked:]

    def scan(
        self,
        label: str,
        *,
        start: Place | None = None,
        until: int | None = None,
        limit: int = BATCH,
        reverse: bool = False,
    ) -> Page:
        self._reset_after_fork()
        return self._index.scan(label, start, until, limit, reverse)

    def tally(self, prefix: str) -> dict[str, Tally]:
        self._reset_after_fork()
        return self._index.tally(prefix)

    def history(self, keys: Sequence[str], limit: int = HISTORY) -> list[list[bytes]]:
        self._reset_after_fork()
        lists = [self._keys.history_prefix + key for key in keys]
        histories: list[list[bytes]] = []
        while True:
            left = lists[len(histories) :]
            found = self._client.run(READ_HISTORY, limit, keys=left)
            if left and not found:  # One list is too large to copy through Lua.
                found = [self._client.use(methodcaller("call", "LRANGE", left[0], 0, limit - 1))]
            histories += found
            if len(histories) == len(keys):
                return histories

    def listen(self, cursor: Any, timeout: float) -> tuple[Any, list[bytes] | None]:
        self._reset_after_fork()
        return self._notices.listen(cursor, timeout)

    def warnings(self) -> list[str]:
        self._reset_after_fork()
        self._client.run(HEAD)  # Refuses a newer format.
        return self._client.use(config_warnings)

    def raise_format(self, revision: int | None) -> bool:
        """The migration's last swap comes later, so a replica that confirms that one has this too."""
        self._reset_after_fork()
        return bool(self._client.run(RAISE_FORMAT, "" if revision is None else revision))

    def close(self) -> None:
        self._reset_after_fork()
        self._client.close()
        self._notices.close()

    def _start(self) -> None:
        self._client = RedisClient(self.name, self._settings, self._keys)
        self._index = Index(self._client)
        self._notices = Notices(self._client)
        self._pid = os.getpid()

    def _reset_after_fork(self) -> None:
        """A forked child needs connections of its own, because the parent still uses the inherited ones."""
        if self._pid != os.getpid():
            self._start()
