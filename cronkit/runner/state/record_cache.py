"""The records that a runner keeps in memory, and the one path by which it changes them."""

import logging
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from cronkit.errors import CronkitError, DamagedRecord
from cronkit.policy.decision import Decision
from cronkit.policy.recovery import is_behind
from cronkit.runner.events import Report, ReportQueue, Traceback
from cronkit.runner.findings import DataLoss, Findings
from cronkit.runner.state.connection import StoreConnection
from cronkit.runner.state.stored_alerts import StoredAlerts
from cronkit.storage.layout import JOB
from cronkit.storage.notices import notice_of
from cronkit.storage.rows import Change, Stored, batches, change, load
from cronkit.stores import BATCH, BATCH_BYTES, Row, Write

log = logging.getLogger("cronkit")

BATCH_SIZE = 250
"""Records in one swap: few enough that the store and the workers have one batch while the next is being made."""


class Update(Struct, gc=False):
    """A decision, ready to be stored."""

    key: str
    decision: Decision
    change: Change
    traceback: Traceback | None = None


AnyUpdate = TypeVar("AnyUpdate", bound=Update)


def make_update(key: str, old: Row | None, decision: Decision, traceback: Traceback | None = None) -> Update:
    return Update(key, decision, change(key, old, decision.record, decision.history), traceback)


def update_size(update: Update) -> int:
    return len(update.change.stored.row.body)


class RecordCache:
    """Holds every job that this runner declares, and each task while it has the lock."""

    def __init__(
        self,
        connection: StoreConnection,
        runner: str,
        reports: ReportQueue,
        findings: Findings,
        channels: list[StoredAlerts],
    ) -> None:
        self._channels = channels
        self.records: dict[str, Stored] = {}
        self.stale: dict[str, None] = {}
        """Keys to read again."""
        self.restoring: dict[str, None] = {}
        """Records that the store lost, to be written back from memory. Until then, reads do not replace them."""
        self.damaged: dict[str, bytes] = {}
        """The version of each row that cannot be read."""
        self._unconfirmed: dict[str, Update] = {}
        """Updates whose swap raised, and so may or may not have been applied."""
        self._connection, self._runner, self._reports, self._findings = connection, runner, reports, findings

    def commit(self, updates: Sequence[AnyUpdate], also: Write | None = None) -> list[AnyUpdate]:
        """Store one batch, and return the updates that were applied. With `also` or alerts, it is all or nothing."""
        alerts: dict[str, dict[StoredAlerts, Row]] = {}
        if any(one.decision.alert for one in updates):
            updates, alerts = self._with_alerts(updates)
        beside = [Write(row.key, None, row) for rows in alerts.values() for row in rows.values()]
        beside += [also] if also else []
        writes = [one.change.write for one in updates]
        notice = notice_of([one.change for one in updates], self._runner)
        decided_at = max([one.decision.now for one in updates])
        try:
            refused = self._connection.swap(writes + beside, notice, decided_at, bool(beside))
        except CronkitError:
            for one in updates:
                earlier = self._unconfirmed.get(one.key)
                self._unconfirmed[one.key] = earlier if earlier and earlier.decision.started else one
            raise
        applied = [one for one in updates if one.key not in refused] if refused else list(updates)
        for one in applied:
            self.records[one.key] = one.change.stored
            if one.decision.to_report or one.decision.alert:
                self._report(one, alerts.get(one.key, {}))
            if not one.decision.started:  # A claim has just been acted on, and a burst makes thousands.
                self._findings.changed.append(one.key)
        if self._unconfirmed:
            for one in applied:
                self._unconfirmed.pop(one.key, None)
        for one in updates if refused else ():
            if one.key in refused:
                self.observe(one.key, refused[one.key])
        return applied

    def commit_all(self, updates: list[Update]) -> list[Update]:
        """Like `commit`, in as many batches as it takes."""
        return [one for batch in batches(updates, update_size, BATCH_SIZE) for one in self.commit(batch)]

    def _with_alerts(
        self, updates: Sequence[AnyUpdate]
    ) -> tuple[Sequence[AnyUpdate], dict[str, dict[StoredAlerts, Row]]]:
        """The updates that fit in one swap with their alerts, and those by key. The rest count as refused."""
        alerts: dict[str, dict[StoredAlerts, Row]] = {}
        size, most = 0, (BATCH - 1 - len(updates)) // len(self._channels)
        for index, one in enumerate(updates):
            if alert := one.decision.alert:
                if alerts and (len(alerts) >= most or size > BATCH_BYTES):
                    self._findings.changed += [left.key for left in updates[index:]]
                    return updates[:index], alerts
                text = one.traceback.text if one.traceback and one.traceback.may_be_stored else None
                rows = {
                    channel: channel.row_for(
                        replace(alert, traceback=text if channel.channel == "hook" else None), one.decision.now
                    )
                    for channel in self._channels
                    if alert.event in channel.events
                }
                if rows:
                    alerts[one.key], size = rows, size + sum(len(row.body) for row in rows.values())
        return updates, alerts

    def _report(self, one: Update, rows: dict[StoredAlerts, Row]) -> None:
        record, alert = one.decision.record, one.decision.alert
        reports = [
            Report(one.key, record, entry, one.traceback if entry.attempt else None) for entry in one.decision.to_report
        ]
        if alert:
            if (report := next((report for report in reports if report.event == alert.event), None)) is None:
                reports.append(report := Report(one.key, record))
            report.alert = replace(alert, traceback=report.traceback.text) if report.traceback else alert
            report.alert_keys = {channel.channel: row.key for channel, row in rows.items() if channel.hold(row)}
        for report in reports:
            self._reports.add(report)

    @property
    def has_unconfirmed_claims(self) -> bool:
        return any(one.decision.started for one in self._unconfirmed.values())

    def forget(self, key: str) -> None:
        del self.records[key]

    def begin_restore(self, keys: Iterable[str]) -> None:
        self.restoring = dict.fromkeys(keys)

    def end_restore(self, key: str) -> None:
        del self.restoring[key]

    def mark_stale(self, keys: Iterable[str]) -> None:
        self.stale |= dict.fromkeys(keys)

    def mark_uncertain_stale(self) -> None:
        """No notice may come for an unconfirmed write, or for a damaged row that someone repairs."""
        self.mark_stale([*self._unconfirmed, *self.damaged])

    def refresh(self) -> None:
        """Read one batch of the stale records."""
        keys = list(islice(self.stale, BATCH_SIZE))
        for key, row in zip(keys, self._connection.read(keys), strict=True):
            del self.stale[key]
            self.observe(key, row)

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
        known, is_job, findings = self.records.get(key), key.startswith(JOB), self._findings
        if key in self.restoring or (known and findings.data_loss):
            return
        stored = known if known and row and known.row.version == row.version else self.load(row)
        if known and (is_behind(stored.record, known.record, self._runner) if stored else row is None and is_job):
            findings.note_data_loss(DataLoss.WENT_BACK)
            return
        if key in self._unconfirmed:
            self._check_unconfirmed(self._unconfirmed[key], stored)
        if stored is None:
            self.records.pop(key, None)
        elif known or is_job or stored.record.holder == self._runner:
            self.records[key] = stored
        findings.changed.append(key)
        if row is None:
            self.damaged.pop(key, None)
            if is_job:
                findings.missing_jobs.append(key)

    def _check_unconfirmed(self, update: Update, stored: Stored | None) -> None:
        old = update.change.write.old
        if stored and old and stored.row.version == old.version:
            if not self._connection.may_still_arrive(update.decision.now):
                del self._unconfirmed[update.key]
            return
        del self._unconfirmed[update.key]
        if stored is None:
            return
        record = stored.record
        # Its result may have arrived under another version: a runner read it from a deposed primary, and restored it.
        if stored.row.version == update.change.stored.row.version or record.last in update.decision.to_report:
            self._report(update, {})  # Its alerts are found in the store.
        if update.decision.started and record.holder == self._runner and record.fence >= update.decision.record.fence:
            self._findings.unstarted_claims.append((update.key, record.fence))
