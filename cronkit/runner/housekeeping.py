"""Keeping the store bounded. Each chore yields between store calls, so that it never holds up a tick."""

import logging
from collections.abc import Container, Iterator
from contextlib import suppress

from cronkit.durations import DAY, MINUTE
from cronkit.errors import DamagedRecord
from cronkit.ledger.access import apply, scan_all
from cronkit.ledger.layout import DONE, DROPPED, JOB, JOBS, log_key
from cronkit.ledger.pruning import prune_page
from cronkit.ledger.roster import declared_jobs, declared_key, read_runners, runner_key
from cronkit.ledger.rows import batches, load
from cronkit.policy.events import Drop
from cronkit.policy.records import Record
from cronkit.stores import Row, Store, Write

log = logging.getLogger("cronkit")

KEPT_FOR = 7 * DAY
"""Finished tasks, and jobs that a deploy dropped."""
_SILENT_RUNNERS_KEPT_FOR = 10 * MINUTE


def settle_in(store: Store, app: str, names: Container[str], running: int) -> Iterator[None]:
    """Once, at start-up: mark the jobs that earlier deploys of this app declared and this one does not."""
    for warning in store.warnings():
        log.warning("%s", warning)
    yield
    tally = store.tally(JOBS).get(JOBS)
    if tally is None or tally.count <= running:
        return
    for rows in batches(scan_all(store, JOBS)):
        others = _records([row for row in rows if row.key.removeprefix(JOB) not in names])
        dropped = [row.key for row, record in others if record.app == app and record.dropped is None]
        for key in apply(store, dropped, Drop()):
            log.info("%r is no longer declared. Its record is kept for a week.", key.removeprefix(JOB))
        yield


def tidy(store: Store, now: int) -> Iterator[None]:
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
