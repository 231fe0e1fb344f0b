"""Storing how attempts ended. A result waits here through an outage."""

from itertools import islice

from msgspec.structs import replace

from cronkit.policy import decide
from cronkit.policy.events import Finish, HandBack, Release
from cronkit.runner.events import Traceback
from cronkit.runner.findings import Findings
from cronkit.runner.state.record_cache import BATCH_SIZE, RecordCache, make_update, update_size
from cronkit.storage.rows import batches


class ResultWriter:
    def __init__(self, cache: RecordCache, findings: Findings) -> None:
        self.unsaved: dict[str, tuple[Finish | HandBack | Release, Traceback | None]] = {}
        """By key, each with its traceback."""
        self._cache, self._findings = cache, findings

    def add(self, key: str, event: Finish | HandBack | Release, traceback: Traceback | None = None) -> None:
        self.unsaved[key] = event, traceback

    def release(self, key: str, fence: int) -> None:
        """For an attempt whose result kept the lock."""
        event, traceback = self.unsaved.get(key, (None, None))
        self.add(key, replace(event, keeps_lock=False) if isinstance(event, Finish) else Release(fence), traceback)

    def save(self, now: int) -> None:
        """Store one batch. A result that another writer got ahead of stays, to be decided again."""
        records, updates = self._cache.records, []
        for key, (event, traceback) in list(islice(self.unsaved.items(), BATCH_SIZE)):
            stored = records.get(key)
            if stored and (decision := decide(stored.record, event, now)):
                updates.append(make_update(key, stored.row, decision, traceback))
            else:
                del self.unsaved[key]
                self._findings.changed.append(key)
        for batch in batches(updates, update_size):
            for one in self._cache.commit(batch):
                del self.unsaved[one.key]
