"""What a process for each attempt costs, in an app that takes a second and 100 MB to import."""

import time

from benchmarks.figures import Figure
from benchmarks.scheduling import on_the_eve, sleep_until
from benchmarks.trial import CRONKIT, RQ


def _heavy(label, variant="", subject=CRONKIT):
    return subject._replace(label=label, variant=f"heavy {variant}")


def together(chosen):
    for jobs, subjects in (
        (10, chosen(_heavy("cronkit, async jobs"), _heavy("cronkit, def jobs", "def"))),
        (40, chosen(_heavy("cronkit, timeout", "def timeout"), _heavy("cronkit, isolated", "def isolate"))),
    ):
        for subject in subjects:
            with on_the_eve(subject, jobs=jobs) as (trial, due):
                before = trial.megabytes() if "isolate" in subject.variant else 0  # They exit once they have run.
                sleep_until(due + 0.5)
                last = trial.wait_for_starts(jobs)[-1]
                megabytes = max(before, trial.megabytes())
            yield Figure(f"{jobs} jobs of a heavy app, until the last starts", subject.label, (last - due) * 1000, "ms")
            yield Figure(f"Memory for those {jobs} (PSS)", subject.label, megabytes, "MB")


def isolated(chosen):
    count = 1000
    for subject in chosen(
        _heavy("RQ's forking worker", subject=RQ),
        _heavy("cronkit", "def isolate"),
        _heavy("cronkit, one at a time", "def isolate serial"),
    ):
        with on_the_eve(subject, tasks=count) as (trial, due):
            time.sleep(2)
            last = trial.wait_for_starts(count)[-1]
        yield Figure("Tasks of a heavy app, each in a fresh process", subject.label, count / (last - due), "a second")
