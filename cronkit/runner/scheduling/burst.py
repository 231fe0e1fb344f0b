"""Knowing when many jobs are being started at once. Meanwhile results, logs and cleanup wait, though not for long."""

from cronkit.durations import SECOND
from cronkit.policy.leases import renewal_interval
from cronkit.runner.scheduling.due_jobs import DueJobs
from cronkit.uptime import uptime

_LONGEST = 2 * SECOND
_LONGEST_GAP = 50
"""Between two claims of one burst, in milliseconds."""


class Burst:
    def __init__(self, jobs: DueJobs) -> None:
        self.ends_at = 0.0
        """Unless more is claimed by then."""
        self._jobs, self._began = jobs, 0.0

    def note_claim(self, began: float) -> None:
        if began > self.ends_at:
            self._began = began
        self.ends_at = uptime() + _LONGEST_GAP

    def is_on(self, due_by: int) -> bool:
        local = uptime()
        return (
            local < self.ends_at
            and local < self._began + min(_LONGEST, renewal_interval(self._jobs.shortest_lease))
            and self._jobs.first() <= due_by
        )
