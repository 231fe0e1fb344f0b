"""Many runs on one runner, to see whether anything that it uses keeps growing."""

import time
from contextlib import closing, suppress
from statistics import median
from typing import NamedTuple

import psutil

from cronkit import App
from tests.chaos.backends import BACKENDS
from tests.chaos.replica import HERE
from tests.support.fleet import Fleet

RUNS_PER_JOB = 500
"""Enough that each job's history is full long before the part of the soak that is judged."""
TASKS_KEPT_FOR = "3s"
INTERVAL = 0.5
PATIENCE = 60
MB = 2**20


class Sample(NamedTuple):
    runs: int
    memory: float
    threads: int
    descriptors: int
    store: float


UNITS = {"memory": "memory, MB", "threads": "threads", "descriptors": "descriptors", "store": "store size, MB"}
NOISE = {"memory": 2, "threads": 4, "descriptors": 3, "store": 0.1}
DRIFT = 0.02


def by_quarter(samples, measure):
    total = samples[-1].runs
    quarters = [[one for one in samples if total * n / 4 < one.runs <= total * (n + 1) / 4] for n in range(4)]
    return [median(getattr(one, measure) for one in quarter) for quarter in quarters]


def is_level(samples, measure):
    """The first half is for caches and histories to fill. Medians look past workers that come and go."""
    *_, before, after = by_quarter(samples, measure)
    return after <= before * (1 + DRIFT) + NOISE[measure]


def take_sample(runs, runner, backend):
    memory = threads = descriptors = 0
    for process in runner.family():
        with suppress(psutil.Error):
            memory += process.memory_full_info().pss
            threads += process.num_threads()
            descriptors += process.num_fds()
    return Sample(runs, memory / MB, threads, descriptors, backend.size() / MB)


def collect(runs, runner, backend, tally, batch):
    """Samples, until there have been so many runs or they stop coming. Tasks are added and pruned meanwhile."""
    app, done, progress_at = App(backend.url, "default"), 0, time.monotonic()
    with closing(app.store):
        while done < runs and time.monotonic() < progress_at + PATIENCE:
            time.sleep(INTERVAL)
            if done and app.tasks.count(status="pending") < batch:
                app.tasks.add_many([{"name": "mixed", "tags": {"batch": str(done)}}] * batch)
                app.tasks.prune(older_than=TASKS_KEPT_FOR)
            if (now_done := tally.stat().st_size) > done:
                done, progress_at = now_done, time.monotonic()
                yield take_sample(done, runner, backend)


def soak(store, runs, folder):
    """Prints the figures, and returns whether all of them were level."""
    print(f"{runs:,} runs on {store}")
    tally, jobs = folder / "tally", runs // RUNS_PER_JOB
    tally.touch()
    env = {"PYTHONPATH": str(HERE / "apps"), "SOAK_TALLY": str(tally), "SOAK_JOBS": str(jobs)}
    with BACKENDS[store](folder) as backend:
        runner = Fleet(folder, backend.url).start(target="soaking:app", env=env | {"CRONKIT_NAMESPACE": "default"})
        try:
            samples = list(collect(runs, runner, backend, tally, batch=jobs))
        finally:
            runner.kill()
    (folder / "samples.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in [Sample._fields, *samples]))
    if not samples or samples[-1].runs < runs:
        print(f"Runs stopped coming after {tally.stat().st_size:,}.")
        return False
    print(f"{samples[-1].runs:,} runs. The median of each quarter, over all of the runner's processes:")
    for measure, unit in UNITS.items():
        figures = "".join(f"{figure:>10.2f}" for figure in by_quarter(samples, measure))
        print(f"{unit:<16}{figures}  {'level' if is_level(samples, measure) else 'GROWING'}")
    return all(is_level(samples, measure) for measure in UNITS)
