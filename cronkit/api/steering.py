"""The calls that steer a job, on whichever runner has it. Each imports its work late."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

from cronkit.api.checks import LONGEST_REASON, check_text
from cronkit.api.connection import Connection

if TYPE_CHECKING:
    from cronkit.api.results import Steered, Triggered


class Steering(Connection):
    def trigger(self, job: str, *, wait: bool = False, scheduled_at: datetime | None = None) -> Triggered:
        """Ask for a run now, under the job's lock, even if it is paused. `scheduled_at` reruns or backfills a tick.

        `wait` returns once the run has ended, retries included. It raises `CronkitError` if no live runner has
        declared the job for 10 seconds; the run stays wanted.
        """
        from cronkit.api.job_changes import trigger

        return trigger(self.store, job, wait, scheduled_at)

    def abort(self, job: str, reason: str = "aborted on request") -> Steered:
        """Ask the present run to stop, or end one that is waiting to be retried. It is not tried again."""
        from cronkit.api.job_changes import steer
        from cronkit.policy.events import Abort

        return steer(self.store, job, Abort(check_text(reason, "reason", LONGEST_REASON)))

    def pause(self, job: str) -> Steered:
        """Skip the job's ticks and hold its retries until `resume`. A running attempt goes on."""
        from cronkit.api.job_changes import steer
        from cronkit.policy.events import Pause

        return steer(self.store, job, Pause())

    def resume(self, job: str) -> Steered:
        """Go on from the next tick. Those that passed during the pause stay skipped."""
        from cronkit.api.job_changes import steer
        from cronkit.policy.events import Resume

        return steer(self.store, job, Resume())
