"""Putting back what a runner remembers, after the store lost data."""

import logging
from collections import OrderedDict
from collections.abc import Callable
from itertools import islice

from cronkit.policy import decide
from cronkit.policy.events import Restore
from cronkit.policy.records import Record
from cronkit.policy.recovery import is_behind
from cronkit.runner.state.connection import StoreConnection
from cronkit.runner.state.record_cache import BATCH_SIZE, RecordCache, make_update
from cronkit.storage.rows import Stored, load_as

log = logging.getLogger("cronkit")

_REMEMBERED_BYTES = 2 * 1024 * 1024


class Restorer:
    def __init__(self, connection: StoreConnection, cache: RecordCache, runner: str) -> None:
        self.check_is_due = False
        self._connection, self._cache, self._runner = connection, cache, runner
        self._recent: OrderedDict[str, bytes] = OrderedDict()
        """The tasks that this runner last worked on, so that a store which goes back in time does not repeat them."""
        self._recent_bytes = 0

    def remember(self, stored: Stored) -> None:
        key, body = stored.row.key, stored.row.body
        self._recent_bytes += len(body) - len(self._recent.pop(key, b""))
        self._recent[key] = body
        while self._recent_bytes > _REMEMBERED_BYTES:
            self._recent_bytes -= len(self._recent.popitem(last=False)[1])

    def request_check(self) -> None:
        """The store may have been restarted or replaced."""
        self.check_is_due = True

    def check(self) -> bool:
        """Whether the store has lost this runner's newest tasks.

        Others' writes can hide a small fall in the store's revision, but a loss takes the newest writes first.
        """
        keys = list(islice(reversed(self._recent), BATCH_SIZE))
        rows = self._connection.read(keys) if keys else []
        self.check_is_due = False
        return any(self._forgotten(key, self._cache.load(row)) for key, row in zip(keys, rows, strict=True))

    def begin(self, *, emptied: bool) -> None:
        cache = self._cache
        if not cache.restoring:
            log.error(
                "THE STORE HAS LOST DATA: it %s. Declared jobs are being restored: runs under way keep their locks, "
                "and other jobs wait for one lease. %s",
                "was emptied" if emptied else "has gone back to an earlier state",
                "Stored tasks and history are lost." if emptied else "Tasks that were added since then are lost.",
            )
        held_first = sorted(cache.records, key=lambda key: cache.records[key].record.holder != self._runner)
        cache.begin_restore([*held_first, *([] if emptied else self._recent)])

    def restore(self, lease_of: Callable[[str], int | None]) -> None:
        """Restore one batch. `lease_of` gives the lease of a declared job, by its key."""
        cache, updates = self._cache, []
        keys = list(islice(cache.restoring, BATCH_SIZE))
        rows = self._connection.read(keys)
        now = self._connection.clock.now()
        for key, row in zip(keys, rows, strict=True):
            stored = cache.load(row)
            known = self._worth_restoring(key, stored) if stored or row is None else None
            if known:
                current = stored.record if stored else Record(known.name, known.plan)
                if decision := decide(current, Restore(known, self._runner, lease_of(key)), now):
                    updates.append(make_update(key, row, decision))
                    continue
            cache.end_restore(key)
            cache.observe(key, row)
        for one in cache.commit_all(updates):
            cache.end_restore(one.key)

    def _worth_restoring(self, key: str, stored: Stored | None) -> Record | None:
        if known := self._cache.records.get(key):
            return known.record
        return self._forgotten(key, stored)

    def _forgotten(self, key: str, stored: Stored | None) -> Record | None:
        """A task that is gone may have been cancelled and pruned since, so only one that fell behind is put right."""
        recent = load_as(Record, self._recent.get(key, b""))
        return recent if stored and recent and is_behind(stored.record, recent, self._runner) else None
