"""The sorted set that indexes every row by its labels, and its repair."""

import logging
from secrets import token_hex
from time import monotonic
from typing import Any

from cronkit.errors import StoreUnavailable
from cronkit.stores.contract import BATCH, Page, Place, Tally
from cronkit.stores.redis.client import CALL_TIMEOUT, RedisClient
from cronkit.stores.redis.connection import Argument
from cronkit.stores.redis.layout import NO_ROW, POSITION_DIGITS, to_member, to_place, to_row, to_stamp
from cronkit.stores.redis.scripts import REBUILD, SCAN, TALLY, UNINDEX, Script

log = logging.getLogger("cronkit")

REBUILD_TIME = 2.0
"""Seconds that one call spends on a rebuild before it leaves the rest to the next."""


class Index:
    def __init__(self, client: RedisClient) -> None:
        self._client = client
        self._rebuild: tuple[str, bytes] | None = None
        """The token and cursor of an unfinished rebuild."""

    def scan(self, label: str, start: Place | None, until: int | None, limit: int, reverse: bool) -> Page:
        key_start = len(to_member(label, 0))
        ranges = _ranges_down(label, start, until) if reverse else _ranges_up(label, start, until)
        reply = self._query(SCAN, "ZREVRANGEBYLEX" if reverse else "ZRANGEBYLEX", *ranges, limit, key_start + 1)
        values, members = reply[3:]
        rows, stale = [], list[Argument]()
        for member, value in zip(members, values, strict=False):
            position, key = to_place(member, key_start)
            label_and_position = (label, position)
            row = None if value is None else to_row(key, value, (label_and_position,))
            if row is not None and label_and_position in row.labels:
                rows.append(row)
            else:
                stale += key, NO_ROW if row is None else row.version, member
        if stale:
            log.error("%s: rows were lost or damaged, such as %r; unfiling them", self._client.name, stale[0])
            self._client.run(UNINDEX, *stale)
        following = to_place(members[len(values)], key_start) if len(members) > len(values) else None
        return Page(to_stamp(reply), rows, following)

    def tally(self, prefix: str) -> dict[str, Tally]:
        tallies = {}
        start, end = b"[" + prefix.encode(), b"(" + prefix.encode() + b"\xff"
        while True:
            found = self._query(TALLY, start, end, BATCH)
            for member, count in found:
                label, _, place = member.partition(b"\0")
                tallies[label.decode()] = Tally(count, int(place[:POSITION_DIGITS]))
            if len(found) < BATCH:
                return tallies
            start = b"(" + label + b"\1"

    def _query(self, script: Script, *arguments: Argument) -> Any:
        began = monotonic()
        while (reply := self._client.run(script, *arguments, deadline=began + CALL_TIMEOUT)) is None:
            self._continue_rebuild(began)
        return reply

    def _continue_rebuild(self, began: float) -> None:
        if self._rebuild is None:
            log.error("%s: the index was deleted or evicted; rebuilding it from the rows", self._client.name)
        token, cursor = self._rebuild = self._rebuild or (token_hex(8), b"0")
        while monotonic() < began + REBUILD_TIME:
            # An HSCAN cursor is valid only on the server that gave it. The generation is part of the token,
            # so the rebuild starts again if the server may have changed.
            generation = self._client.generation
            reply = self._client.run(REBUILD, f"{token}:{generation}", cursor, deadline=began + CALL_TIMEOUT)
            if reply is None:
                self._rebuild = None
                return
            token, cursor = self._rebuild = token, reply
        raise StoreUnavailable(f"Cannot use {self._client.name} yet: its index is being rebuilt.")


def _ranges_up(label: str, start: Place | None, until: int | None) -> tuple[bytes, bytes, bytes, bytes]:
    """The bounds of the wanted members, then of those that follow them."""
    end = f"{label}\1".encode()
    first = f"{label}\0".encode() if start is None else to_member(label, *start)
    stop = end if until is None else to_member(label, until + 1)
    return b"[" + first, b"(" + stop, b"[" + max(first, stop), b"(" + end


def _ranges_down(label: str, start: Place | None, until: int | None) -> tuple[bytes, bytes, bytes, bytes]:
    end = f"{label}\0".encode()
    first = f"{label}\1".encode() if start is None else to_member(label, *start)
    stop = end if until is None else to_member(label, until)
    return b"[" + first, b"[" + stop, b"[" + first if first < stop else b"(" + stop, b"[" + end
