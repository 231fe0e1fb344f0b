"""How soon due work starts."""

import math
import statistics
import time
from contextlib import contextmanager

from benchmarks.figures import Figure
from benchmarks.trial import APSCHEDULER, APSCHEDULER_ON_REDIS, CRONKIT, DOCKET, HUEY, Trial

BURST = "10,000 jobs due at once, until the last starts"
_DEF = CRONKIT._replace(label="cronkit, def jobs", variant="def")
_VARIED = CRONKIT._replace(label="cronkit, 10,000 schedules in 20 zones", variant="varied")
_EMBEDDED = CRONKIT._replace(label="cronkit, embedded", variant="embedded")
_SECONDS_WATCHED = 15


def sleep_until(moment):
    time.sleep(max(moment - time.time(), 0))


@contextmanager
def on_the_eve(subject, *, jobs=0, tasks=0, delay=0):
    """A subject that is ready and at rest, just before its work falls due."""
    lead = 4 + (jobs + tasks) / 5000 + 3 * ("heavy" in subject.variant)
    while True:
        due = math.ceil(time.time() + lead)
        with Trial(subject, jobs=jobs, tasks=tasks, due=due, delay=delay) as trial:
            took = trial.launch()
            if time.time() < due - 2 - jobs / 10_000:
                sleep_until(due - 0.5)
                yield trial, due
                return
        lead = max(lead, took) * 1.5 + 2


def _burst(subject, jobs, delay=0):
    """Milliseconds until the last start, script calls, Redis's CPU seconds, and megabytes afterwards."""
    with on_the_eve(subject, jobs=jobs, delay=delay) as (trial, due):
        _, trips_before, cpu_before = trial.redis_work()
        sleep_until(due + 1 + jobs / 50_000)
        last = trial.wait_for_starts(jobs)[-1]
        time.sleep(0.5 + jobs / 20_000)  # Until the results are stored.
        _, trips, cpu = trial.redis_work()
        return (last - due) * 1000, trips - trips_before, cpu - cpu_before, trial.megabytes()


def burst(chosen):
    for subject in chosen(CRONKIT, _DEF, _VARIED, _EMBEDDED, APSCHEDULER, HUEY, DOCKET):
        ms, _, redis_seconds, _ = _burst(subject, 10_000)
        yield Figure(BURST, subject.label, ms, "ms")
        if subject in (CRONKIT, HUEY, DOCKET):
            yield Figure("Redis's CPU for each of those runs", subject.label, redis_seconds * 100, "µs")


def watching(chosen):
    for variant, label in (
        ("", "cronkit"),
        ("metrics", "with --metrics-port"),
        ("watched", "with a scrape and a dashboard page at the same instant"),
    ):
        yield Figure(
            "That burst while it is watched", label, _burst(CRONKIT._replace(variant=variant), 10_000)[0], "ms"
        )


def scale(chosen):
    for jobs in (10_000, 100_000):
        ms, _, _, megabytes = _burst(CRONKIT, jobs)
        yield Figure("A burst of all declared jobs", f"cronkit, {jobs:,}", ms, "ms")
        yield Figure("Memory after it (PSS)", f"cronkit, {jobs:,}", megabytes, "MB")


def distance(chosen):
    for jobs in (1000, 10_000):
        ms, trips, _, _ = _burst(CRONKIT, jobs, delay=0.002)
        yield Figure("A burst with 2 ms of delay to Redis", f"cronkit, {jobs:,}", ms, "ms")
        yield Figure("Its round trips, results included", f"cronkit, {jobs:,}", trips, "calls")


def _steady(subject, jobs, replicas):
    """For each replica, how many milliseconds after the whole second its jobs started."""
    with Trial(subject, jobs=jobs) as trial:
        for _ in range(replicas):
            trial.launch()
        first = math.ceil(time.time() + 2)
        sleep_until(first + _SECONDS_WATCHED)
        seen = [[t % 1 * 1000 for t in one if first <= t < first + _SECONDS_WATCHED] for one in trial.starts()]
    if sum(map(len, seen)) != jobs * _SECONDS_WATCHED:
        raise RuntimeError(f"{subject.label} started {sum(map(len, seen))} jobs, not {jobs * _SECONDS_WATCHED}")
    return seen


def lateness(chosen):
    for subject in chosen(CRONKIT, _DEF, _EMBEDDED, APSCHEDULER, APSCHEDULER_ON_REDIS, HUEY):
        yield Figure("One job's lateness, median", subject.label, statistics.median(_steady(subject, 1, 1)[0]), "ms")


def replicas(chosen):
    for subject in chosen(CRONKIT, HUEY):
        seen = _steady(subject, 100, 3)
        p99 = statistics.quantiles([ms for replica in seen for ms in replica], n=100)[-1]
        yield Figure("100 jobs a second on three replicas, p99 lateness", subject.label, p99, "ms")
        share = 100 * max(map(len, seen)) / sum(map(len, seen))
        yield Figure("The busiest replica's share", subject.label, share, "%")


def _tasks_a_second(subject):
    count = 20_000
    with on_the_eve(subject, tasks=count) as (trial, due):
        sleep_until(due + 2)
        return count / (trial.wait_for_starts(count)[-1] - due)


def tasks(chosen):
    for subject in chosen(CRONKIT, _DEF._replace(label="cronkit, def tasks"), HUEY, DOCKET):
        yield Figure("20,000 stored tasks on one runner", subject.label, _tasks_a_second(subject), "a second")


def failures(chosen):
    variants = {"cronkit, no hook": "failing", "cronkit, until the failure hook has each": "failing hook"}
    for subject in chosen(*(CRONKIT._replace(label=label, variant=one) for label, one in variants.items())):
        yield Figure("20,000 tasks that raise", subject.label, _tasks_a_second(subject), "a second")
