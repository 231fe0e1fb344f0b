"""Starts, results and ticks that did not run, gathered into batches for the log, the hooks and the metrics."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from cronkit.definitions.hooks import EventName
from cronkit.policy.alerts import Channel, EventData
from cronkit.policy.records import Entry, Record
from cronkit.uptime import NEVER

_FLUSH_DELAY = 10
"""Milliseconds, in which an attempt that has just been sent has the processors to itself."""


class Traceback(NamedTuple):
    text: str
    was_shown: bool
    """The app's logging has put it where the runner's own log goes."""
    may_be_stored: bool


class Report(Struct, gc=False):
    key: str
    record: Record
    """As it stood afterwards."""
    entry: Entry | None = None
    """None when an attempt started, and for an alert that is not an attempt's result."""
    traceback: Traceback | None = None
    alert: EventData | None = None
    alert_keys: dict[Channel, str] | None = None
    """The alert's rows that are to be delivered now."""

    @property
    def event(self) -> EventName | None:
        """The hook that this fires. An abort fires none: someone asked for it."""
        if (entry := self.entry) is None:
            return self.alert.event if self.alert else "start"
        if entry.retry_at is not None:
            return "retry"
        return _EVENTS.get(entry.status, "failure")


_EVENTS: dict[str, EventName | None] = {"ok": "success", "skipped": "skip", "missed": "miss", "aborted": None}

Observer = Callable[[list[Report]], None]
"""Called on the coordinator's thread, so it must not block. The list may be empty."""


class ReportQueue:
    def __init__(self, observers: list[Observer]) -> None:
        self._observers = observers
        self._waiting: list[Report] = []
        self.flush_at = NEVER
        self.add = self._waiting.append

    def flush_if_due(self, local: float) -> None:
        if self._waiting:
            self.flush_at = min(self.flush_at, local + _FLUSH_DELAY)
        if not self._waiting or local >= self.flush_at:
            self.flush()

    def flush(self) -> None:
        self.flush_at = NEVER
        reports = self._waiting.copy()
        self._waiting.clear()
        for observer in self._observers:
            observer(reports)
