"""Counting and searching every job, while describing only one page of them."""

from datetime import datetime
from typing import Literal, get_args

from msgspec import Struct

from cronkit.client.checks import check_count
from cronkit.client.jobs.lookup import require_data
from cronkit.client.jobs.status import job_status
from cronkit.client.results import Attempt, Damaged, JobStatus
from cronkit.definitions.context import moment
from cronkit.definitions.definition import choose
from cronkit.errors import DamagedRecord, UsageError
from cronkit.policy.records import Record
from cronkit.policy.status import JobState, is_failed, is_overdue, state_of
from cronkit.storage.access import scan_all
from cronkit.storage.history import read_histories
from cronkit.storage.layout import JOB, JOBS
from cronkit.storage.rows import load
from cronkit.storage.runners import declared_jobs, live_runners
from cronkit.stores import BATCH, Store

Condition = Literal["failed", "overdue", JobState]
CONDITIONS: tuple[Condition, ...] = get_args(Condition)
RECENT = 20
_LAST_PAGE = 1_000_000


class Survey(Struct, frozen=True, kw_only=True):
    jobs: list[JobStatus]
    """One page of those that match, by name."""
    damaged: list[Damaged]
    """Those on this page that cannot be read. They count as failed."""
    recent: dict[str, list[Attempt]]
    """The newest history of each job on the page, newest first."""
    page: int
    """From 1. Asking for a page beyond the last gives the last."""
    pages: int
    matching: int
    total: int
    counts: dict[Condition, int]
    """Among all jobs, whatever the filters. A job has one state, and may also be failed or overdue."""
    live_runners: int
    now: datetime


def read_survey(store: Store, search: str, only: Condition | None, limit: int, page: int) -> Survey:
    check_count(limit, "limit", BATCH)
    check_count(page, "page", _LAST_PAGE)
    if only is not None:
        choose("only", only, CONDITIONS)
    if not isinstance(search, str):
        raise UsageError(f"search is {search!r:.80}: give part of a job's name, as text")
    stamp = store.read([])[0]
    require_data(store, stamp)
    now, wanted = int(stamp.now), search.casefold()
    runners = live_runners(store, now)
    declared = declared_jobs(store, runners)
    counts, total = dict.fromkeys(CONDITIONS, 0), 0
    matching: list[Record | Damaged] = []
    for row in scan_all(store, JOBS, None):
        job: Record | Damaged
        try:
            job = load(row).record
            conditions = _conditions(job, job.name in declared, now)
        except DamagedRecord as error:
            job, conditions = Damaged(row.key.removeprefix(JOB), str(error)), ["failed"]
        total += 1
        for condition in conditions:
            counts[condition] += 1
        if (only is None or only in conditions) and wanted in job.name.casefold():
            matching.append(job)
    pages = max(-(-len(matching) // limit), 1)
    page = min(page, pages)
    shown = matching[(page - 1) * limit : page * limit]
    records = [job for job in shown if isinstance(job, Record)]
    return Survey(
        jobs=[job_status(record, record.name in declared, now) for record in records],
        damaged=[job for job in shown if isinstance(job, Damaged)],
        recent=_recent(store, records),
        page=page,
        pages=pages,
        matching=len(matching),
        total=total,
        counts=counts,
        live_runners=len(runners),
        now=moment(now),
    )


def _conditions(record: Record, has_runner: bool, now: int) -> list[Condition]:
    """What `job_status` would say, at a fraction of its cost."""
    conditions: list[Condition] = [state_of(record, has_runner)]
    if is_failed(record, has_runner):
        conditions.append("failed")
    if is_overdue(record, has_runner, now):
        conditions.append("overdue")
    return conditions


def _recent(store: Store, records: list[Record]) -> dict[str, list[Attempt]]:
    histories = zip(records, read_histories(store, records, RECENT), strict=True)
    return {record.name: [Attempt.of(entry) for entry in entries if entry] for record, entries in histories}
