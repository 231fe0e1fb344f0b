"""Reading the status of jobs, tasks and runners."""

from collections.abc import Container
from functools import lru_cache
from itertools import islice

from cronkit.client.checks import check_count
from cronkit.client.jobs.lookup import read_job, require_data
from cronkit.client.results import Attempt, Backlog, Damaged, JobStatus, RunnerStatus, Running, Status, moment_or_none
from cronkit.definitions.context import moment
from cronkit.definitions.definition import check_name
from cronkit.errors import DamagedRecord
from cronkit.policy.records import Record
from cronkit.policy.runners import Runner
from cronkit.policy.status import is_failed, is_overdue, is_retired, next_run_time, state_of
from cronkit.schedules import parse_schedule
from cronkit.storage.access import scan_all
from cronkit.storage.layout import JOB, JOBS, OPEN, split_status_label, status_label
from cronkit.storage.rows import load
from cronkit.storage.runners import declared_jobs, handlers_of, live_runners
from cronkit.stores import BATCH, Row, Store

LARGEST_PAGE = 1_000_000


def read_status(store: Store, namespace: str, job: str | None, limit: int | None, cursor: str | None) -> Status:
    if job is None:
        stamp = store.read([])[0]
        require_data(store, stamp)
        now = int(stamp.now)
        rows, cursor = _page_of_jobs(store, limit, cursor)
    else:
        now, row = read_job(store, job)
        rows, cursor = [row], None
    runners = live_runners(store, now)
    declared = declared_jobs(store, runners)
    jobs, damaged = [], []
    for row in rows:
        name = row.key.removeprefix(JOB)
        try:
            jobs.append(job_status(load(row).record, name in declared, now))
        except DamagedRecord as error:
            damaged.append(Damaged(name, str(error)))
    total = store.tally(JOBS).get(JOBS)
    return Status(
        jobs=jobs,
        damaged=damaged,
        tasks=_backlogs(store, handlers_of(runners), now) if job is None else [],
        runners=[_runner_status(runner) for runner in runners],
        ok=not damaged and not any(one.failed or one.overdue for one in jobs),
        total_jobs=total.count if total else 0,
        cursor=cursor,
        store=store.name,
        namespace=namespace,
        now=moment(now),
    )


def job_status(record: Record, has_runner: bool, now: int) -> JobStatus:
    schedule = record.plan.schedule or "@manual"
    return JobStatus(
        name=record.name,
        schedule=schedule,
        tz=record.plan.tz,
        description=_in_words(schedule),
        state=state_of(record, has_runner),
        next_run_at=None if is_retired(record, has_runner) else moment_or_none(next_run_time(record, now)),
        last_success_at=moment_or_none(record.last_success),
        skipped=record.skipped,
        missed=record.missed,
        last_run=Attempt.of(record.last) if record.last else None,
        running=Running.of(record.run),
        triggers=len(record.triggers),
        paused=record.paused,
        has_runner=has_runner,
        dropped_at=moment_or_none(record.dropped),
        overdue=is_overdue(record, has_runner, now),
        failed=is_failed(record, has_runner),
        has_leftovers=now < record.kept_until,
        capture=record.plan.capture,
    )


@lru_cache(maxsize=4096)
def _in_words(schedule: str) -> str:
    return parse_schedule(schedule).describe()


def _page_of_jobs(store: Store, limit: int | None, cursor: str | None) -> tuple[list[Row], str | None]:
    if cursor is not None:
        check_name(cursor)
    start = None if cursor is None else (0, JOB + cursor)
    if limit is None:
        return list(scan_all(store, JOBS, start)), None
    check_count(limit, "limit", LARGEST_PAGE)
    rows = list(islice(scan_all(store, JOBS, start, page_size=min(limit + 1, BATCH)), limit + 1))
    return rows[:limit], rows[limit].key.removeprefix(JOB) if len(rows) > limit else None


def _backlogs(store: Store, live_handlers: Container[str], now: int) -> list[Backlog]:
    tallies = store.tally(OPEN)
    backlogs = []
    for name in sorted({split_status_label(label)[1] for label in tallies}):
        pending, running = tallies.get(status_label("pending", name)), tallies.get(status_label("running", name))
        first = (pending.first or now) if pending else None  # A task that is wanted at once is filed at zero.
        backlogs.append(
            Backlog(
                name=name,
                pending=pending.count if pending else 0,
                running=running.count if running else 0,
                next_run_at=moment_or_none(first),
                oldest_due_at=moment(first) if first is not None and first <= now else None,
                has_runner=name in live_handlers,
            )
        )
    return backlogs


def _runner_status(runner: Runner) -> RunnerStatus:
    return RunnerStatus(
        id=runner.id,
        host=runner.host,
        pid=runner.pid,
        app=runner.app,
        started_at=moment(runner.started),
        seen_at=moment(runner.seen),
        draining=runner.draining,
    )
