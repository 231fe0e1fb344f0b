"""Counting and searching every job, while describing only one page of them."""

from datetime import datetime
from typing import Literal, get_args

from msgspec import Struct

from cronkit.client.checks import check_count
from cronkit.client.jobs.lookup import require_data
from cronkit.client.jobs.status import clashes_of, job_status, read_backlogs
from cronkit.client.results import Attempt, Backlog, Clash, Damaged, JobStatus
from cronkit.definitions.context import moment
from cronkit.definitions.definition import choose
from cronkit.errors import DamagedRecord, UsageError
from cronkit.policy.records import Record
from cronkit.policy.status import JobState, Problem, job_problems, state_of
from cronkit.storage.access import scan_all
from cronkit.storage.history import read_histories
from cronkit.storage.layout import JOB, JOBS
from cronkit.storage.rows import load
from cronkit.storage.runners import read_fleet
from cronkit.stores import BATCH, Store

Condition = Literal[Problem, JobState]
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
    """Among all jobs, whatever the filters. A job has one state, and may also have problems."""
    tasks: list[Backlog]
    clashes: list[Clash]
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
    fleet = read_fleet(store, now)
    counts, total = dict.fromkeys(CONDITIONS, 0), 0
    matching: list[Record | Damaged] = []
    for row in scan_all(store, JOBS, None):
        job: Record | Damaged
        conditions: list[Condition]
        try:
            job = load(row).record
            conditions = [state_of(job, fleet), *job_problems(job, fleet)]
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
        jobs=[job_status(record, fleet) for record in records],
        damaged=[job for job in shown if isinstance(job, Damaged)],
        recent=_recent(store, records),
        page=page,
        pages=pages,
        matching=len(matching),
        total=total,
        counts=counts,
        tasks=read_backlogs(store, fleet),
        clashes=clashes_of(fleet),
        live_runners=len(fleet.live),
        now=moment(now),
    )


def _recent(store: Store, records: list[Record]) -> dict[str, list[Attempt]]:
    histories = zip(records, read_histories(store, records, RECENT), strict=True)
    return {record.name: [Attempt.of(entry) for entry in entries if entry] for record, entries in histories}
