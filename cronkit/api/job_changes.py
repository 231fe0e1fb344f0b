"""Putting a job through an operator's event, and waiting for a triggered run."""

import time
from datetime import datetime

from cronkit.api.checks import instant_ms
from cronkit.api.job_lookup import has_runner, read_job
from cronkit.api.job_status import job_status
from cronkit.api.overview import read_history
from cronkit.api.results import Attempt, Steered, Triggered
from cronkit.definitions.context import moment
from cronkit.durations import SECOND, format_ms
from cronkit.errors import CronkitError, NotFound
from cronkit.ledger.access import apply
from cronkit.ledger.layout import JOB
from cronkit.ledger.roster import SILENCE
from cronkit.ledger.rows import load
from cronkit.policy.events import Event, Trigger
from cronkit.policy.records import Record
from cronkit.stores import Store

PATIENCE = SILENCE
"""How long a wait goes on with no runner: enough for a restart."""

_FIRST_POLL_SECONDS = 0.01
_SLOWEST_POLL_SECONDS = 0.25


def steer(store: Store, job: str, event: Event) -> Steered:
    now, _ = read_job(store, job)
    record, changed = _apply(store, job, event)
    return Steered(job_status(record, has_runner(store, job, now), now), changed)


def trigger(store: Store, job: str, wait: bool, scheduled_at: datetime | None) -> Triggered:
    tick = None if scheduled_at is None else instant_ms(scheduled_at, "scheduled_at")
    now, _ = read_job(store, job)
    if tick is None:
        tick = now + (now % SECOND == 0)  # A whole second could be a scheduled tick, and share its run id.
    record, _ = _apply(store, job, Trigger(tick))
    if tick not in record.triggers:
        raise CronkitError(
            f"Job {job!r} was not triggered: {len(record.triggers):,} triggered runs are already waiting. "
            "Try again when some have run."
        )
    if not wait:
        return Triggered(job, moment(tick), None)
    _wait_for_run(store, job, tick, now)
    return Triggered(job, moment(tick), _result(store, job, tick, record.fence))


def _apply(store: Store, job: str, event: Event) -> tuple[Record, bool]:
    for stored, changed in apply(store, [JOB + job], event).values():
        return stored.record, changed
    raise NotFound(f"The job {job!r} has just been removed from the store.")


def _wait_for_run(store: Store, job: str, tick: int, runner_seen: int) -> None:
    pause = _FIRST_POLL_SECONDS
    while True:
        time.sleep(pause)
        pause = min(pause * 2, _SLOWEST_POLL_SECONDS)
        now, row = read_job(store, job)
        record = load(row).record
        if tick not in record.triggers and not (record.run and record.run.manual and record.run.tick == tick):
            return
        if has_runner(store, job, now):
            runner_seen = now
        elif now - runner_seen >= PATIENCE:
            raise CronkitError(
                f"Stopped waiting: no live runner has declared {job!r} for {format_ms(PATIENCE)}. "
                "The run is stored, and the next runner that declares the job takes it up."
            )


def _result(store: Store, job: str, tick: int, fence_before: int) -> Attempt:
    for attempt in read_history(store, job, None):
        if attempt.manual and attempt.scheduled_at == moment(tick) and attempt.fence > fence_before:
            return attempt
    raise CronkitError(f"The triggered run of {job!r} is over, but its result is no longer in the job's history.")
