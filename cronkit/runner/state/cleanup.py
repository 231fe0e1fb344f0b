"""Keeping the store bounded. The work yields between store calls, so that it never holds up a tick."""

import logging
from collections.abc import Iterable, Iterator, Sized
from contextlib import suppress
from functools import cache

from cronkit.durations import HOUR
from cronkit.errors import DamagedRecord
from cronkit.policy.deploys import may_drop
from cronkit.policy.events import Drop
from cronkit.policy.records import Record
from cronkit.policy.retention import KEPT_FOR, may_delete_job, may_delete_runner
from cronkit.policy.runners import Runner
from cronkit.runner.state.peers import Peers
from cronkit.storage.access import apply, scan_all
from cronkit.storage.layout import ALERTS, DONE, DROPPED, JOB, JOBS, log_key
from cronkit.storage.pruning import prune_page
from cronkit.storage.rows import batches, load, load_as
from cronkit.storage.runners import declared_jobs, declared_key, read_runners, runner_key
from cronkit.stores import Row, Store, Write

log = logging.getLogger("cronkit")


class Cleanup:
    def __init__(self, store: Store, peers: Peers, me: Runner, jobs: Sized) -> None:
        """`jobs` are those that this runner takes."""
        self._store, self._peers, self._me, self._jobs = store, peers, me, jobs
        self._names: set[str] = set()
        self._current: Iterator[None] | None = None
        self._warned = False
        self._searches_wanted, self._searches_done = 1, 0
        self._delete_at = 0

    def keep(self, names: Iterable[str]) -> None:
        """The app declares these, whether or not this runner takes them."""
        self._names.update(names)

    def look_for_dropped_jobs(self) -> None:
        self._searches_wanted += 1

    def step(self, now: int) -> bool:
        """Do a little. Returns whether there was anything to do."""
        current, self._current = self._current or self._next(now), None
        for _ in current or ():
            self._current = current
            break
        return current is not None

    def _next(self, now: int) -> Iterator[None] | None:
        """If the store fails them, the first two start over, and deleting waits for its next hour."""
        if not self._warned:
            return self._warn_of_store_settings()
        if self._searches_done < self._searches_wanted:
            return self._mark_dropped(self._searches_wanted)
        if now >= self._delete_at:
            self._delete_at = now + HOUR
            return _delete_old(self._store, now)
        return None

    def _warn_of_store_settings(self) -> Iterator[None]:
        for warning in self._store.warnings():
            _warn_once(warning)
        self._warned = True
        yield

    def _mark_dropped(self, search: int) -> Iterator[None]:
        """Mark the jobs that earlier deploys of this app declared and this one does not."""
        store = self._store
        if (tally := store.tally(JOBS).get(JOBS)) and tally.count > len(self._jobs):
            newer = self._peers.read_newer_deploys()
            for rows in batches(scan_all(store, JOBS)):
                others = _records([row for row in rows if row.key.removeprefix(JOB) not in self._names])
                for key in apply(store, [row.key for row, one in others if may_drop(one, self._me.app, newer)], Drop()):
                    log.info("%r is no longer declared. Its record is kept for a week.", key.removeprefix(JOB))
                yield
        self._searches_done = search


@cache
def _warn_once(warning: str) -> None:
    """A process may call `run_due` every minute."""
    log.warning("%s", warning)


def _delete_old(store: Store, now: int) -> Iterator[None]:
    runners = read_runners(store)
    for runner in runners:
        if may_delete_runner(runner, now):
            entry, names = store.read([runner_key(runner.id), declared_key(runner.id)])[1]
            if entry and load_as(Runner, entry.body) == runner:  # It may have been written again since.
                _delete(store, [entry, names])
            yield
    for rows in batches(scan_all(store, DROPPED, until=now - KEPT_FOR), most=100):
        declared = declared_jobs(store, [runner for runner in runners if runner.is_live(now)])
        for row, record in _records(rows):
            if may_delete_job(record, declared, now):
                _delete(store, [row, *store.read([log_key(row.key)])[1]])
                yield
    for label in [label for label, tally in store.tally(ALERTS).items() if tally.first <= now - KEPT_FOR]:
        for rows in batches(scan_all(store, label, until=now - KEPT_FOR)):
            _delete(store, [*rows])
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
