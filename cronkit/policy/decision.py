"""The result of `decide`, which the rules fill in."""

from msgspec import Struct
from msgspec.structs import replace

from cronkit.policy.alerts import EventData
from cronkit.policy.records import Entry, Record

RECURRING_TASK_HISTORY = 10
ONE_OFF_TASK_HISTORY = 100


def working_copy(record: Record) -> Record:
    record = replace(record)
    if record.run:
        record.run = replace(record.run)
    if record.task:
        record.task = replace(record.task)
    return record


class Decision(Struct, gc=False):
    record: Record
    now: int
    started: bool = False
    """The runner now holds the lock, and should start the attempt once this is stored."""
    to_report: tuple[Entry, ...] = ()
    """What just happened, for logs and hooks."""
    history: tuple[Entry, ...] = ()
    """To append to a job's history. A task's few entries are kept in its record."""
    alert: EventData | None = None
    """To be stored together with the record."""

    def note_attempt(self, entry: Entry) -> None:
        self.to_report += (entry,)
        self._close_not_run()
        self.keep(entry)

    def note_ticks_not_run(self, entry: Entry) -> None:
        self.to_report += (entry,)
        record, earlier = self.record, self.record.not_run
        if entry.status == "skipped":
            record.skipped += entry.count
        else:
            record.missed += entry.count
        if earlier and (earlier.status, earlier.error) == (entry.status, entry.error):
            entry = replace(entry, count=earlier.count + entry.count, started=earlier.started)
        else:
            self._close_not_run()
        record.not_run = entry

    def _close_not_run(self) -> None:
        if self.record.not_run:
            self.keep(self.record.not_run)
            self.record.not_run = None

    def keep(self, entry: Entry) -> None:
        if task := self.record.task:
            limit = RECURRING_TASK_HISTORY if self.record.plan.schedule else ONE_OFF_TASK_HISTORY
            task.attempts = (*task.attempts, entry)[-limit:]
        else:
            self.history += (entry,)
