"""The sorted set that files every row under its labels, and its repair."""

import logging
from secrets import token_hex
from time import monotonic
from typing import Any

from cronkit.errors import StoreUnavailable
from cronkit.stores.contract import BATCH, Page, Place, Tally
from cronkit.stores.redis.connection import Argument
from cronkit.stores.redis.layout import NO_ROW, POSITION_DIGITS, to_member, to_place, to_row, to_stamp
from cronkit.stores.redis.scripts import REBUILD, SCAN, TALLY, UNFILE, Script
from cronkit.stores.redis.server import CALL_TIME, Server

log = logging.getLogger("cronkit")

REBUILD_TIME = 2.0
"""Seconds that one call spends on a rebuild before it leaves the rest to the next."""


class Index:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._rebuild: tuple[str, bytes] | None = None
        """The token and cursor of an unfinished rebuild."""

    def scan(self, label: str, start: Place | None, until: int | None, limit: int, reverse: bool) -> Page:
        key_start = len(to_member(label, 0))
        ranges = _ranges_down(label, start, until) if reverse else _ranges_up(label, start, until)
        reply = self._query(SCAN, "ZREVRANGEBYLEX" if reverse else "ZRANGEBYLEX", *ranges, limit, key_start + 1)
        values, members = reply[3:]
        rows, strays = [], list[Argument]()
        for member, value in zip(members, values, strict=False):
            position, key = to_place(member, key_start)
            filing = (label, position)
            row = None if value is None else to_row(key, value, (filing,))
            if row is not None and filing in row.labels:
                rows.append(row)
            else:
                strays += key, NO_ROW if row is None else row.version, member
        if strays:
            log.error("%s: rows were lost or damaged, such as %r; unfiling them", self._server.name, strays[0])
            self._server.run(UNFILE, *strays)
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
        while (reply := self._server.run(script, *arguments, deadline=began + CALL_TIME)) is None:
            self._continue_rebuild(began)
        return reply

    def _continue_rebuild(self, began: float) -> None:
        if self._rebuild is None:
            log.error("%s: the index was deleted or evicted; rebuilding it from the rows", self._server.name)
        token, cursor = self._rebuild = self._rebuild or (token_hex(8), b"0")
        while monotonic() < began + REBUILD_TIME:
            # A cursor means nothing to another server, so a new generation makes a new token, which starts again.
            generation = self._server.generation
            reply = self._server.run(REBUILD, f"{token}:{generation}", cursor, deadline=began + CALL_TIME)
            if reply is None:
                self._rebuild = None
                return
            token, cursor = self._rebuild = token, reply
        raise StoreUnavailable(f"Cannot use {self._server.name} yet: its index is being rebuilt.")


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
