"""The records that a runner keeps in memory, and the one path by which it changes them."""

import logging
from collections.abc import Sequence
from itertools import islice
from typing import Protocol, TypeVar

from msgspec import Struct

from cronkit.errors import CronkitError, DamagedRecord
from cronkit.ledger.layout import JOB
from cronkit.ledger.notices import notice_of
from cronkit.ledger.rows import Change, Stored, batches, change, load
from cronkit.policy import decide
from cronkit.policy.decision import Decision
from cronkit.policy.events import Event, HandBack
from cronkit.policy.records import Record
from cronkit.policy.recovery import is_behind
from cronkit.runner.link import Link
from cronkit.runner.reports import Report, Reports
from cronkit.stores import Row, Write

log = logging.getLogger("cronkit")

STEPS = 250
"""Records in one swap: few enough that the store and the workers have one batch while the next is being made."""


class Step(Struct, gc=False):
    """A decision, ready to be stored."""

    key: str
    decision: Decision
    change: Change
    traceback: str | None = None


AnyStep = TypeVar("AnyStep", bound=Step)


def step(key: str, old: Row | None, decision: Decision, traceback: str | None = None) -> Step:
    return Step(key, decision, change(key, old, decision.record, decision.history), traceback)


def step_size(one: Step) -> int:
    return len(one.change.stored.row.body)


class Reader(Protocol):
    def changed(self, key: str, record: Record | None) -> None:
        """None if the record is damaged or gone."""

    def absent(self, key: str) -> None:
        """A declared job has no record yet."""

    def data_lost(self, *, emptied: bool) -> None: ...


class Book:
    """Holds every job that this runner declares, and each task while it has the lock."""

    def __init__(self, link: Link, runner: str, reports: Reports, reader: Reader) -> None:
        self.records: dict[str, Stored] = {}
        self.stale: dict[str, None] = {}
        """Keys to read again."""
        self.restoring: dict[str, None] = {}
        """Keys of which memory knows better than the store."""
        self.damaged: dict[str, bytes] = {}
        self.unsaved: dict[str, tuple[Event, str | None]] = {}
        """How attempts ended, with their tracebacks, until the store has it."""
        self._link, self._runner, self._reports, self._reader = link, runner, reports, reader
        self.in_doubt: dict[str, Step] = {}
        """Steps whose swap raised, and so may or may not have been applied."""

    def commit(self, steps: Sequence[AnyStep], also: Write | None = None) -> list[AnyStep]:
        """Store one batch, and return the steps that were applied. With `also`, it is all or nothing."""
        writes = [one.change.write for one in steps]
        notice = notice_of([one.change for one in steps], self._runner)
        decided_at = max([one.decision.now for one in steps])
        try:
            refused = self._link.swap([*writes, also] if also else writes, notice, decided_at, also is not None)
        except CronkitError:
            for one in steps:
                earlier = self.in_doubt.get(one.key)
                self.in_doubt[one.key] = earlier if earlier and earlier.decision.started else one
            raise
        applied = [one for one in steps if one.key not in refused] if refused else list(steps)
        for one in applied:
            self.records[one.key] = one.change.stored
            if one.decision.news:
                self._report(one)
        if self.in_doubt:
            for one in applied:
                self.in_doubt.pop(one.key, None)
        for one in steps if refused else ():
            if one.key in refused:
                self.observe(one.key, refused[one.key])
        return applied

    def commit_all(self, steps: list[Step]) -> list[Step]:
        """Like `commit`, for any number of steps that start nothing."""
        applied = []
        for batch in batches(steps, step_size, STEPS):
            for one in self.commit(batch):
                applied.append(one)
                self._reader.changed(one.key, one.decision.record)
        return applied

    def _report(self, one: Step) -> None:
        for entry in one.decision.news:
            self._reports.add(Report(one.key, one.decision.record, entry, one.traceback if entry.attempt else None))

    def ended(self, key: str, event: Event, traceback: str | None = None) -> None:
        self.unsaved[key] = event, traceback

    def save(self) -> None:
        """Store one batch of the attempts that have ended."""
        now, steps = self._link.clock.now(), []
        for key, (event, traceback) in list(islice(self.unsaved.items(), STEPS)):
            stored = self.records.get(key)
            if stored and (decision := decide(stored.record, event, now)):
                steps.append(step(key, stored.row, decision, traceback))
            else:
                del self.unsaved[key]
                self._reader.changed(key, stored.record if stored else None)
        for batch in batches(steps, step_size):
            for one in self.commit(batch):
                del self.unsaved[one.key]
                self._reader.changed(one.key, one.decision.record)

    def refresh(self) -> None:
        """Read one batch of the stale records."""
        keys = list(islice(self.stale, STEPS))
        for key, row in zip(keys, self._link.read(keys), strict=True):
            del self.stale[key]
            self.observe(key, row)

    def refresh_doubts(self) -> None:
        self.stale |= dict.fromkeys([*self.in_doubt, *self.damaged])

    def is_known_damaged(self, row: Row) -> bool:
        return self.damaged.get(row.key) == row.version

    def load(self, row: Row | None) -> Stored | None:
        if row is None:
            return None
        try:
            stored = load(row)
        except DamagedRecord as error:
            if not self.is_known_damaged(row):
                log.error("%s", error)
            self.damaged[row.key] = row.version
            return None
        if self.damaged:
            self.damaged.pop(row.key, None)
        return stored

    def observe(self, key: str, row: Row | None) -> None:
        """Take in what the store now holds."""
        if key in self.restoring:
            return
        known, is_job = self.records.get(key), key.startswith(JOB)
        stored = known if known and row and known.row.version == row.version else self.load(row)
        if known and (is_behind(stored.record, known.record) if stored else row is None and is_job):
            self._reader.data_lost(emptied=False)
            return
        if key in self.in_doubt:
            self._resolve_doubt(self.in_doubt[key], stored)
        if stored is None:
            self.records.pop(key, None)
        elif known or is_job or key in self.unsaved:
            self.records[key] = stored
        self._reader.changed(key, stored.record if stored else None)
        if row is None:
            self.damaged.pop(key, None)
            if is_job:
                self._reader.absent(key)

    def _resolve_doubt(self, doubt: Step, stored: Stored | None) -> None:
        old = doubt.change.write.old
        if stored and old and stored.row.version == old.version:
            if not self._link.may_still_arrive(doubt.decision.now):
                del self.in_doubt[doubt.key]
            return
        del self.in_doubt[doubt.key]
        if stored is None:
            return
        if stored.row.version == doubt.change.stored.row.version:
            self._report(doubt)
        record = stored.record
        if doubt.decision.started and record.holder == self._runner and record.fence >= doubt.decision.record.fence:
            self.ended(doubt.key, HandBack(record.fence))
