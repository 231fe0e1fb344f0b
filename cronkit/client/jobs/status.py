"""Reading the status of jobs, tasks and runners."""

from functools import lru_cache
from itertools import islice

from cronkit.client.checks import check_count
from cronkit.client.jobs.lookup import read_job, require_data
from cronkit.client.results import (
    Attempt,
    Backlog,
    Clash,
    Damaged,
    JobStatus,
    RunnerStatus,
    Running,
    Status,
    moment_or_none,
    seconds_or_none,
)
from cronkit.definitions.context import moment
from cronkit.definitions.definition import check_name
from cronkit.errors import DamagedRecord
from cronkit.policy.records import Record
from cronkit.policy.runners import Runner
from cronkit.policy.status import (
    Fleet,
    HandlerTally,
    handler_problems,
    is_retired,
    job_problems,
    next_run_time,
    state_of,
)
from cronkit.schedules import parse_schedule
from cronkit.storage.access import scan_all
from cronkit.storage.layout import JOB, JOBS
from cronkit.storage.rows import load
from cronkit.storage.runners import read_fleet
from cronkit.storage.tallies import tally_handlers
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
    fleet = read_fleet(store, now)
    jobs, damaged = [], []
    for row in rows:
        name = row.key.removeprefix(JOB)
        try:
            jobs.append(job_status(load(row).record, fleet))
        except DamagedRecord as error:
            damaged.append(Damaged(name, str(error)))
    total = store.tally(JOBS).get(JOBS)
    tasks = read_backlogs(store, fleet) if job is None else []
    clashes = [clash for clash in clashes_of(fleet) if job is None or job in clash.names]
    return Status(
        jobs=jobs,
        damaged=damaged,
        tasks=tasks,
        runners=[_runner_status(runner) for runner in fleet.live.values()],
        clashes=clashes,
        ok=not (damaged or clashes or any(one.problems for one in jobs) or any(one.problems for one in tasks)),
        total_jobs=total.count if total else 0,
        cursor=cursor,
        store=store.name,
        namespace=namespace,
        now=moment(now),
    )


def job_status(record: Record, fleet: Fleet) -> JobStatus:
    schedule, now, problems = record.plan.schedule or "@manual", fleet.now, job_problems(record, fleet)
    return JobStatus(
        name=record.name,
        schedule=schedule,
        tz=record.plan.tz,
        description=_in_words(schedule),
        state=state_of(record, fleet),
        next_run_at=None if is_retired(record, fleet) else moment_or_none(next_run_time(record, now)),
        last_success_at=moment_or_none(record.last_success),
        skipped=record.skipped,
        missed=record.missed,
        last_run=Attempt.of(record.last) if record.last else None,
        running=Running.of(record.run, fleet),
        triggers=len(record.triggers),
        paused=record.paused,
        has_runner=record.name in fleet.jobs,
        dropped_at=moment_or_none(record.dropped),
        overdue="overdue" in problems,
        failed="failed" in problems,
        has_leftovers=now < record.kept_until,
        capture=record.plan.capture,
        stuck="stuck" in problems,
        problems=problems,
        failure=Attempt.of(record.failure) if record.failure and "failed" in problems else None,
        consecutive_failures=record.failures,
        held_until=moment(record.held_until) if now < record.held_until else None,
        warn_after=seconds_or_none(record.plan.warn_after),
        heartbeat=record.plan.has_heartbeat,
        app=record.app,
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


def read_backlogs(store: Store, fleet: Fleet) -> list[Backlog]:
    """Of the handlers with unfinished tasks or a problem."""
    backlogs = (_backlog(name, tally, fleet) for name, tally in tally_handlers(store, fleet.now).items())
    return [one for one in backlogs if one.pending or one.running or one.problems]


def _backlog(name: str, tally: HandlerTally, fleet: Fleet) -> Backlog:
    due = tally.next_due
    return Backlog(
        name=name,
        pending=tally.pending,
        running=tally.running,
        next_run_at=moment_or_none(due),
        oldest_due_at=moment(due) if due is not None and due <= fleet.now else None,
        has_runner=name in fleet.handlers,
        stuck=tally.stuck,
        failing=tally.failing,
        failed=tally.failed,
        last_failed_at=moment_or_none(tally.last_failed),
        problems=handler_problems(name, tally, fleet),
    )


def clashes_of(fleet: Fleet) -> list[Clash]:
    return [Clash(conflict.app, runner.app, list(conflict.names)) for runner, conflict in fleet.clashes]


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
