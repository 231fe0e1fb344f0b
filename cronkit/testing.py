"""Testing an app's jobs on a simulated clock, with no server and no sleeping."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import time_machine
from msgspec.structs import asdict

from cronkit.application import App
from cronkit.client.results import Attempt
from cronkit.definitions.context import moment
from cronkit.durations import SECOND, Duration, to_ms
from cronkit.errors import UsageError
from cronkit.runner.coordinator import Mode
from cronkit.runner.embedded import EmbeddedRunner
from cronkit.runner.events import Report
from cronkit.uptime import uptime

__all__ = ["Clock", "Run", "simulate"]


class Run(Attempt, frozen=True, kw_only=True):
    """An entry of `app.history`, and what it belongs to."""

    name: str
    """The job's, or the task's handler's."""
    task_id: str | None
    traceback: str | None


@contextmanager
def simulate(app: App, start: datetime | str | None = None) -> Iterator["Clock"]:
    """Stop time at `start`, and give the app an empty store in memory, until the block ends.

    `start` is an aware datetime or ISO 8601 text, which is in UTC unless it has an offset. The default is now.
    """
    if not isinstance(app, App):
        raise UsageError(f"simulate needs a cronkit.App, not a {type(app).__name__}. For @cron jobs, pass cronkit.app")
    now, reports = _start_of(start), list[Report]()
    with time_machine.travel(_seconds(now), tick=False) as traveller, app._simulating(reports.extend) as runner:
        clock = Clock(app, runner, traveller, now, reports)
        try:
            clock._store_jobs()
            yield clock
        finally:
            clock._close()


class Clock:
    """What `simulate` gives. Nothing runs except within `advance`."""

    def __init__(
        self, app: App, runner: EmbeddedRunner, traveller: time_machine.Traveller, now: int, reports: list[Report]
    ):
        self._runner, self._traveller, self._now, self._reports = runner, traveller, now, reports
        self._hooks, self._coordinator = app.registry.hooks, runner.lifecycle.coordinator

    @property
    def now(self) -> datetime:
        return moment(self._now)

    def advance(self, duration: Duration) -> list[Run]:
        """Move time on, stopping to run whatever falls due, up to and including the end.

        Returns the attempts, and any skipped or missed ticks, oldest first. An attempt takes no simulated time.
        """
        end = self._now + to_ms(duration, "The time to advance")
        if not self._runner.is_running:
            raise UsageError("The simulation has ended: call clock.advance inside its `with` block")
        while (due := self._run_due()) <= self._now or self._now < end:
            self._now = int(min(max(due, self._now), end))
            self._traveller.move_to(_seconds(self._now))
        runs = [run for report in self._reports if (run := _run_of(report))]
        self._reports.clear()
        return sorted(runs, key=lambda run: (run.finished_at, run.name))

    def _run_due(self) -> float:
        """Returns when there will be more to do."""
        coordinator, earlier = self._coordinator, len(self._reports)
        coordinator.wait(0)  # Jobs added since the last step.
        due = self._runner.lifecycle.run_due()
        coordinator.reports.flush()
        if any(report.event in self._hooks for report in self._reports[earlier:]):
            self._runner.host.wait_for_hooks()
            return self._now  # A hook may have added a task or triggered a job.
        return math.inf if due is None else due

    def _store_jobs(self) -> None:
        """So that they can be paused, triggered and shown before the first `advance`."""
        coordinator = self._coordinator
        coordinator.enter(Mode.LOAD)
        while not (coordinator.is_idle and self._runner.host.ready):
            coordinator.turn(uptime() + 1)

    def _close(self) -> None:
        self._runner.lifecycle.request_stop(grace=0)
        self._runner.lifecycle.close()


def _run_of(report: Report) -> Run | None:
    if report.entry is None:
        return None
    name, task = report.record.name, report.record.task
    attempt = asdict(Attempt.of(report.entry))
    return Run(
        name=name,
        task_id=task.id if task else None,
        traceback=report.traceback.text if report.traceback else None,
        **attempt,
    )


def _start_of(start: datetime | str | None) -> int:
    if start is None:
        return int(time.time()) * SECOND
    if isinstance(start, str):
        try:
            start = datetime.fromisoformat(start)
        except ValueError:
            raise UsageError(f"start is {start!r}: write it as in '2027-03-01' or '2027-03-01T09:00+01:00'") from None
        start = start if start.tzinfo else start.replace(tzinfo=UTC)
    if not isinstance(start, datetime) or start.utcoffset() is None or start.timestamp() <= 0:
        raise UsageError(f"start is {start!r}: give a datetime after 1970 with a zone, or text such as '2027-03-01'")
    return round(start.timestamp() * SECOND)


def _seconds(ms: int) -> float:
    """Half a microsecond is added to a fraction, so that rounding never puts the clock before `ms`."""
    return ms / SECOND + (5e-7 if ms % SECOND else 0)
