"""Keeping the store bounded. Each chore yields between store calls, so that it never holds up a tick."""

import logging
from collections.abc import Container, Iterator, Sized
from contextlib import suppress
from functools import cache

from cronkit.durations import HOUR, MINUTE
from cronkit.errors import DamagedRecord
from cronkit.ledger.access import apply, scan_all
from cronkit.ledger.layout import DONE, DROPPED, JOB, JOBS, KEPT_FOR, log_key
from cronkit.ledger.pruning import prune_page
from cronkit.ledger.roster import declared_jobs, declared_key, read_runners, runner_key
from cronkit.ledger.rows import batches, load
from cronkit.policy.events import Drop
from cronkit.policy.records import Record
from cronkit.runner.presence import Presence
from cronkit.stores import Row, Store, Write

log = logging.getLogger("cronkit")

_SILENT_RUNNERS_KEPT_FOR = 10 * MINUTE


class Chores:
    def __init__(self, store: Store, presence: Presence, names: Container[str], jobs: Sized) -> None:
        """`names` is all that the app declares, and `jobs` are those that this runner takes."""
        self._store, self._presence, self._names, self._jobs = store, presence, names, jobs
        self._current: Iterator[None] | None = None
        self._warned = False
        self._markings_wanted, self._markings_done = 1, 0
        self._tidy_at = 0

    def mark_dropped_jobs(self) -> None:
        self._markings_wanted += 1

    def step(self, now: int) -> bool:
        """Do a little. Returns whether there was anything to do."""
        current, self._current = self._current or self._next(now), None
        for _ in current or ():
            self._current = current
            break
        return current is not None

    def _next(self, now: int) -> Iterator[None] | None:
        """If the store fails them, the first two start over, and tidying waits for its next hour."""
        if not self._warned:
            return self._warn()
        if self._markings_done < self._markings_wanted:
            return self._mark_dropped(self._markings_wanted)
        if now >= self._tidy_at:
            self._tidy_at = now + HOUR
            return _tidy(self._store, now)
        return None

    def _warn(self) -> Iterator[None]:
        for warning in self._store.warnings():
            _warn_once(warning)
        self._warned = True
        yield

    def _mark_dropped(self, number: int) -> Iterator[None]:
        """Mark the jobs that earlier deploys of this app declared and this one does not."""
        store, app = self._store, self._presence.me.app
        if (tally := store.tally(JOBS).get(JOBS)) and tally.count > len(self._jobs):
            theirs = declared_jobs(store, self._presence.newer)
            for rows in batches(scan_all(store, JOBS)):
                others = _records([row for row in rows if row.key.removeprefix(JOB) not in self._names])
                ours = [row.key for row, one in others if one.app == app and not one.dropped and one.name not in theirs]
                for key in apply(store, ours, Drop()):
                    log.info("%r is no longer declared. Its record is kept for a week.", key.removeprefix(JOB))
                yield
        self._markings_done = number


@cache
def _warn_once(warning: str) -> None:
    """A process may call `run_due` every minute."""
    log.warning("%s", warning)


def _tidy(store: Store, now: int) -> Iterator[None]:
    runners = read_runners(store)
    for runner in runners:
        if now - runner.seen > _SILENT_RUNNERS_KEPT_FOR:
            _delete(store, store.read([runner_key(runner.id), declared_key(runner.id)])[1])
            yield
    for rows in batches(scan_all(store, DROPPED, until=now - KEPT_FOR), most=100):
        declared = declared_jobs(store, [runner for runner in runners if runner.is_live(now)])
        for row, record in _records(rows):
            if record.name not in declared and (record.last is None or record.last.finished < now - KEPT_FOR):
                _delete(store, [row, *store.read([log_key(row.key)])[1]])
                yield
    for label, tally in store.tally(DONE).items():
        more, start = tally.first <= now - KEPT_FOR, None
        while more:
            _, start = prune_page(store, label, now - KEPT_FOR, start)
            more = start is not None
            yield


def _records(rows: list[Row]) -> Iterator[tuple[Row, Record]]:
    for row in rows:
        with suppress(DamagedRecord):
            yield row, load(row).record


def _delete(store: Store, rows: list[Row | None]) -> None:
    if writes := [Write(row.key, row, None) for row in rows if row]:
        store.swap(writes, atomic=True)
