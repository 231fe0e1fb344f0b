"""What can be said of schedules with no store, and so by this machine's clock."""

from datetime import UTC, datetime

from cronkit.client.checks import check_count, instant_ms
from cronkit.client.results import Checked, DeclaredHandler, DeclaredJob, moment_or_none, seconds_or_none
from cronkit.definitions.context import moment
from cronkit.definitions.registry import Registry
from cronkit.errors import UsageError
from cronkit.schedules import Schedule

MOST_TICKS = 10_000


def next_ticks(schedule: Schedule, n: int, after: datetime | None) -> list[datetime]:
    check_count(n, "n", MOST_TICKS)
    ticks: list[datetime] = []
    tick = schedule.next_after(datetime.now(UTC) if after is None else moment(instant_ms(after, "after")))
    while tick:
        ticks.append(tick.astimezone(UTC))
        tick = schedule.next_after(tick) if len(ticks) < n else None
    return ticks


def check_registry(registry: Registry) -> Checked:
    if not registry.jobs and not registry.handlers:
        raise UsageError(
            'The app has no jobs and no task handlers. Declare one with @cron("name", "0 2 * * *") or '
            '@app.task("name"), and import its module from the target.'
        )
    now = instant_ms(datetime.now(UTC), "the time")
    jobs = [
        DeclaredJob(
            name=name,
            schedule=job.schedule.text,
            tz=job.schedule.tz,
            description=job.schedule.describe(),
            next_run_at=moment_or_none(job.schedule.next_ms(now)),
            place=job.place,
            capture=job.capture,
            warn_after=seconds_or_none(job.warn_after),
            heartbeat=job.heartbeat is not None,
        )
        for name, job in sorted(registry.jobs.items())
        if job.schedule
    ]
    handlers = [
        DeclaredHandler(name, one.place, one.capture, seconds_or_none(one.warn_after))
        for name, one in sorted(registry.handlers.items())
    ]
    return Checked(jobs, handlers, registry.warnings())
