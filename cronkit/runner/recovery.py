"""Putting back what a runner remembers, after the store lost data."""

import logging
from collections import OrderedDict
from itertools import islice

from cronkit.ledger.rows import Stored, load_as
from cronkit.policy import decide
from cronkit.policy.events import Restore
from cronkit.policy.records import Record
from cronkit.policy.recovery import is_behind
from cronkit.runner.book import STEPS, Book, Reader, step
from cronkit.runner.link import Link
from cronkit.runner.timetable import Timetable

log = logging.getLogger("cronkit")

_REMEMBERED_BYTES = 2 * 1024 * 1024


class Recovery:
    def __init__(self, link: Link, book: Book, timetable: Timetable, reader: Reader, runner: str) -> None:
        self.is_suspicious = False
        """The store may have been restarted or replaced."""
        self._reader = reader
        self._link, self._book, self._jobs, self._runner = link, book, timetable.jobs, runner
        self._recent: OrderedDict[str, bytes] = OrderedDict()
        """The tasks that this runner last worked on, so that a store which goes back in time does not repeat them."""
        self._recent_bytes = 0

    def remember(self, stored: Stored) -> None:
        key, body = stored.row.key, stored.row.body
        self._recent_bytes += len(body) - len(self._recent.pop(key, b""))
        self._recent[key] = body
        while self._recent_bytes > _REMEMBERED_BYTES:
            self._recent_bytes -= len(self._recent.popitem(last=False)[1])

    def check_recent_tasks(self) -> None:
        """Others' writes can hide a small fall in the store's revision, but a loss takes the newest writes first."""
        keys = list(islice(reversed(self._recent), STEPS))
        rows = self._link.read(keys) if keys else []
        self.is_suspicious = False
        if any(self._forgotten(key, self._book.load(row)) for key, row in zip(keys, rows, strict=True)):
            self._reader.data_lost(emptied=False)

    def begin(self, *, emptied: bool) -> None:
        book = self._book
        if not book.restoring:
            log.error(
                "THE STORE HAS LOST DATA: it %s. Declared jobs are being restored: runs under way keep their locks, "
                "and other jobs wait for one lease. %s",
                "was emptied" if emptied else "has gone back to an earlier state",
                "Stored tasks and history are lost." if emptied else "Tasks that were added since then are lost.",
            )
        held_first = sorted(book.records, key=lambda key: book.records[key].record.holder != self._runner)
        book.restoring = dict.fromkeys([*held_first, *([] if emptied else self._recent)])

    def restore(self) -> None:
        """Restore one batch."""
        book, steps = self._book, []
        keys = list(islice(book.restoring, STEPS))
        rows = self._link.read(keys)
        now = self._link.clock.now()
        for key, row in zip(keys, rows, strict=True):
            stored = book.load(row)
            known = self._worth_restoring(key, stored) if stored or row is None else None
            if known:
                lease = job.wake.lease if (job := self._jobs.get(key)) else None
                current = stored.record if stored else Record(known.name, known.plan)
                if decision := decide(current, Restore(known, self._runner, lease), now):
                    steps.append(step(key, row, decision))
                    continue
            book.restoring.pop(key, None)
            book.observe(key, row)
        for one in book.commit_all(steps):
            book.restoring.pop(one.key, None)

    def _worth_restoring(self, key: str, stored: Stored | None) -> Record | None:
        if known := self._book.records.get(key):
            return known.record
        return self._forgotten(key, stored)

    def _forgotten(self, key: str, stored: Stored | None) -> Record | None:
        """A task that is gone may have been cancelled and pruned since, so only one that fell behind is put right."""
        if stored and (recent := load_as(Record, self._recent.get(key, b""))) and is_behind(stored.record, recent):
            return recent
        return None
