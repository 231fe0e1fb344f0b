"""What the calls about jobs return. Times are aware and in UTC, and durations are in seconds.

`msgspec.json.encode(result)` is what the command line prints with `--json`.
"""

from datetime import datetime
from typing import Any, Self

import msgspec
from msgspec import Struct

from cronkit.definitions.context import moment
from cronkit.durations import SECOND
from cronkit.policy.records import Entry, EntryStatus, RunState
from cronkit.policy.status import Fleet, JobState, Problem


def moment_or_none(ms: int | None) -> datetime | None:
    return None if ms is None else moment(ms)


def seconds_or_none(ms: int | None) -> float | None:
    return None if ms is None else ms / SECOND


class Attempt(Struct, frozen=True, kw_only=True):
    """A finished attempt or, with the status `skipped` or `missed`, consecutive ticks that did not run."""

    status: EntryStatus
    scheduled_at: datetime
    """The tick; for ticks that did not run, the newest."""
    started_at: datetime
    finished_at: datetime
    duration: float
    attempt: int
    """From 1; 0 for ticks that did not run."""
    runner: str | None
    error: str | None
    """For ticks that did not run, the reason."""
    count: int
    """How many ticks did not run; 1 for an attempt."""
    manual: bool
    """Someone asked for this run."""
    fence: int
    retry_at: datetime | None
    """When the next attempt was set for. None if this one ended the run."""
    result: Any
    """What a task's handler returned."""

    @classmethod
    def of(cls, entry: Entry) -> Self:
        return cls(
            status=entry.status,
            scheduled_at=moment(entry.tick),
            started_at=moment(entry.started),
            finished_at=moment(entry.finished),
            duration=max(entry.finished - entry.started, 0) / SECOND if entry.attempt else 0.0,
            attempt=entry.attempt,
            runner=entry.runner,
            error=entry.error,
            count=entry.count,
            manual=entry.manual,
            fence=entry.fence,
            retry_at=moment_or_none(entry.retry_at),
            result=None if entry.result is None else msgspec.json.decode(entry.result),
        )


class Progress(Struct, frozen=True):
    """What the attempt last gave to `ctx.progress`."""

    done: float
    total: float | None


class Running(Struct, frozen=True, kw_only=True):
    """The attempt that holds the lock."""

    scheduled_at: datetime
    started_at: datetime
    attempt: int
    runner: str
    lease_ends_at: datetime
    progress: Progress | None
    aborting: str | None
    """Why it has been asked to stop."""
    stuck: bool
    silent: bool
    """Its runner is not live. Unless that comes back, the attempt is lost when the lease ends."""

    @classmethod
    def of(cls, run: RunState | None, fleet: Fleet) -> Self | None:
        if run is None or run.holder is None:
            return None
        return cls(
            scheduled_at=moment(run.tick),
            started_at=moment(run.started),
            attempt=run.attempt,
            runner=run.holder,
            lease_ends_at=moment(run.until),
            progress=Progress(*run.progress) if run.progress else None,
            aborting=run.abort,
            stuck=run.is_stuck,
            silent=run.holder not in fleet.live,
        )


class JobStatus(Struct, frozen=True, kw_only=True):
    name: str
    schedule: str
    tz: str
    description: str
    """The schedule in words."""
    state: JobState
    next_run_at: datetime | None
    """The next tick or retry, with its jitter. None if nothing is planned."""
    last_success_at: datetime | None
    """The tick of the last good run."""
    skipped: int
    missed: int
    last_run: Attempt | None
    """The last finished attempt."""
    running: Running | None
    triggers: int
    """How many triggered runs are waiting."""
    paused: bool
    has_runner: bool
    """A live runner declares it."""
    dropped_at: datetime | None
    """When a newer deploy stopped declaring it."""
    overdue: bool
    """A runner should have acted on it more than a minute ago."""
    failed: bool
    """A run has failed, and neither its tick nor a later one has succeeded since."""
    has_leftovers: bool
    """Its last attempt has returned, but keeps the lock for work that it left running."""
    capture: bool
    """Its output is stored."""
    stuck: bool
    problems: list[Problem]
    """Each fails `status --check`."""
    failure: Attempt | None
    """The last attempt of the run that makes it `failed`."""
    consecutive_failures: int
    held_until: datetime | None
    """The store lost data, and nothing starts before this in case an attempt is still running somewhere."""
    warn_after: float | None
    heartbeat: bool
    """It has a URL for that."""
    app: str


class RunnerStatus(Struct, frozen=True, kw_only=True):
    id: str
    host: str
    pid: int
    app: str
    started_at: datetime
    seen_at: datetime
    draining: bool


class Backlog(Struct, frozen=True, kw_only=True):
    """One handler's unfinished and failed tasks."""

    name: str
    pending: int
    running: int
    next_run_at: datetime | None
    """When the first pending task is, or was, due."""
    oldest_due_at: datetime | None
    """The same time, once it has come."""
    has_runner: bool
    """A live runner has the handler."""
    stuck: int
    failing: int
    """Recurring tasks that have a failed run, and no later success."""
    failed: int
    """One-off tasks that ended so, and are still stored."""
    last_failed_at: datetime | None
    problems: list[Problem]
    """Each fails `status --check`."""


class Clash(Struct, frozen=True):
    """Two apps in one namespace that declare the same names. The first keeps them."""

    first: str
    second: str
    names: list[str]


class Damaged(Struct, frozen=True):
    """A job whose stored record cannot be read."""

    name: str
    error: str


class Status(Struct, frozen=True, kw_only=True):
    jobs: list[JobStatus]
    """By name."""
    damaged: list[Damaged]
    tasks: list[Backlog]
    runners: list[RunnerStatus]
    """The live ones, in the order that they started."""
    clashes: list[Clash]
    ok: bool
    """Nothing that is listed here has a problem, is damaged or clashes."""
    total_jobs: int
    cursor: str | None
    """Gets the next page of jobs. None on the last."""
    store: str
    namespace: str
    now: datetime
    """The store's clock."""


class Steered(Struct, frozen=True):
    """The result of `abort`, `pause` or `resume`."""

    job: JobStatus
    changed: bool
    """False if there was nothing to do."""


class Triggered(Struct, frozen=True):
    job: str
    scheduled_at: datetime
    result: Attempt | None
    """The run's last attempt, if the call waited for it."""


class DeclaredJob(Struct, frozen=True, kw_only=True):
    name: str
    schedule: str
    tz: str
    description: str
    next_run_at: datetime | None
    """The next tick. None if the clock does not drive the schedule."""
    place: str
    """The file and line that declared it."""
    capture: bool
    warn_after: float | None
    heartbeat: bool


class DeclaredHandler(Struct, frozen=True):
    name: str
    place: str
    capture: bool
    warn_after: float | None


class Checked(Struct, frozen=True):
    """What an app declares."""

    jobs: list[DeclaredJob]
    handlers: list[DeclaredHandler]
    warnings: list[str]
    """What is allowed, but is probably not what was meant."""
