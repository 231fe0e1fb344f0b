"""The jobs of both versions, as the app declares them and as the judge expects them."""

from typing import NamedTuple

LEASE = 2
VERSIONS = (1, 2)
RECURRING_PERIOD = 1


class Job(NamedTuple):
    behaviour: str
    periods: tuple[int | None, int | None]
    """Seconds between ticks in each version; None where that version lacks the job."""
    options: dict

    def schedule(self, version):
        """Where the versions spell it differently, only the newest deploy's runners take the job."""
        period, is_respelt = self.periods[version - 1], version == 2 and self.behaviour in ("polite", "flaky")
        return period and (f"*/{period} * * * * *" if is_respelt else f"@every {period}s")


JOBS = {
    "instant": Job("instant", (1, 1), {}),
    "every-tick": Job("instant", (1, 1), {"catch_up": "all"}),
    "expiring": Job("instant", (1, 1), {"expires": "500ms", "jitter": "300ms"}),
    "polite": Job("polite", (1, 1), {}),
    "queued": Job("awaiting", (1, 1), {"overlap": "queue"}),
    "flaky": Job("flaky", (1, 1), {"backoff": [0.2, 0.5]}),
    "marathon": Job("marathon", (1, 1), {}),
    "swallowing": Job("swallowing", (2, 2), {"overlap": "replace"}),
    "deaf": Job("deaf", (2, 2), {"timeout": 1, "backoff": [0.2]}),
    "gil-holding": Job("gil_holding", (3, 3), {}),
    "spawning": Job("spawning", (1, 1), {}),
    "forking": Job("forking", (4, 4), {"isolate": True}),
    "crashing": Job("crashing", (1, 1), {}),
    "blocking": Job("blocking", (4, 4), {"timeout": 0.5}),
    "threaded": Job("threaded", (2, 2), {"timeout": 0.5, "backoff": [0]}),
    "lazy": Job("lazy", (2, 2), {}),
    "messy": Job("messy", (1, 1), {}),
    "rescheduled": Job("polite", (1, 2), {}),
    "dropped": Job("polite", (1, None), {}),
    "added": Job("awaiting", (None, 1), {}),
}
RETRIED = {name for name, job in JOBS.items() if "backoff" in job.options} | {"one-off", "recurring", "new-handler"}
RETRIED |= {"crashing-task"}
CRASH_CODE = 42
"""No fault of the rig's ends a process with it."""
HEALTHY = {"instant", "every-tick", "expiring", "polite", "queued", "marathon", "lazy", "messy", "rescheduled"}
"""They never fail by themselves."""
PACED = {"paced"}
