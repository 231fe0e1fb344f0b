"""Putting a job through an operator's event, and waiting for a triggered run."""

import time
from datetime import date

from cronkit.client.jobs.history import read_history
from cronkit.client.jobs.lookup import has_runner, read_job
from cronkit.client.jobs.reruns import tick_to_rerun
from cronkit.client.jobs.status import job_status
from cronkit.client.results import Attempt, Steered, Triggered
from cronkit.definitions.context import moment
from cronkit.durations import format_ms
from cronkit.errors import CronkitError, NotFound
from cronkit.policy.events import RecordEvent, Trigger
from cronkit.policy.records import Record
from cronkit.policy.runners import RUNNER_TIMEOUT
from cronkit.policy.steering import trigger_tick
from cronkit.storage.access import apply
from cronkit.storage.layout import JOB
from cronkit.storage.rows import load
from cronkit.storage.runners import read_fleet
from cronkit.stores import Store

LONGEST_WAIT_FOR_RUNNER = RUNNER_TIMEOUT
"""Enough for a restart."""

_FIRST_POLL_SECONDS = 0.01
_SLOWEST_POLL_SECONDS = 0.25


def steer(store: Store, job: str, event: RecordEvent) -> Steered:
    now, _ = read_job(store, job)
    record, changed = _apply(store, job, event)
    return Steered(job_status(record, read_fleet(store, now)), changed)


def trigger(store: Store, job: str, wait: bool, scheduled_at: date | None, force: bool) -> Triggered:
    now, row = read_job(store, job)
    tick = (
        trigger_tick(now) if scheduled_at is None else tick_to_rerun(store, load(row).record, scheduled_at, force, now)
    )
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


def _apply(store: Store, job: str, event: RecordEvent) -> tuple[Record, bool]:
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
        elif now - runner_seen >= LONGEST_WAIT_FOR_RUNNER:
            raise CronkitError(
                f"Stopped waiting: no live runner has declared {job!r} for {format_ms(LONGEST_WAIT_FOR_RUNNER)}. "
                "The run is stored, and the next runner that declares the job takes it up."
            )


def _result(store: Store, job: str, tick: int, fence_before: int) -> Attempt:
    for attempt in read_history(store, job, None):
        if attempt.manual and attempt.scheduled_at == moment(tick) and attempt.fence > fence_before:
            return attempt
    raise CronkitError(f"The triggered run of {job!r} is over, but its result is no longer in the job's history.")
