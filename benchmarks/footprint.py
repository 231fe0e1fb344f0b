"""What it costs to start, and to do nothing."""

import os
import subprocess
import sys
import time

from benchmarks.figures import Figure
from benchmarks.trial import APSCHEDULER_ON_REDIS, CRONKIT, DOCKET, HUEY, Trial, usual_environment
from cronkit import App
from cronkit.storage.layout import JOBS
from tests.support import wait_until

_COMMAND = os.path.join(os.path.dirname(sys.executable), "cronkit")
_DECLARE = "import cronkit; cronkit.cron('job', '0 2 * * *', backoff=[1, 4, 8])(lambda ctx: None)"


def _hours_away():
    return int(time.time()) + 6 * 3600


def idle(chosen):
    for subject in chosen(
        CRONKIT, APSCHEDULER_ON_REDIS, HUEY._replace(variant="idle"), DOCKET._replace(variant="idle")
    ):
        with Trial(subject, jobs=1000, due=_hours_away()) as trial:
            trial.launch()
            time.sleep(15)
            cpu, commands = trial.cpu_seconds(), trial.redis_work()[0]
            time.sleep(60)
            yield Figure("Idle with 1,000 jobs: CPU in a minute", subject.label, trial.cpu_seconds() - cpu, "s")
            yield Figure("Redis commands in that minute", subject.label, trial.redis_work()[0] - commands, "")
            yield Figure("Memory of all its processes (PSS)", subject.label, trial.megabytes(), "MB")


def _milliseconds(*command):
    """The best of several runs, the first of which fills the caches."""
    times = []
    for _ in range(6):
        began = time.perf_counter()
        subprocess.run(command, env=usual_environment(), check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - began)
    return min(times) * 1000


def startup(chosen):
    work = "Starting up"
    yield Figure(work, "bare python", _milliseconds(sys.executable, "-c", "pass"), "ms")
    yield Figure(work, "import cronkit and declare a job", _milliseconds(sys.executable, "-c", _DECLARE), "ms")
    for subject, module in ((HUEY, "huey"), (APSCHEDULER_ON_REDIS, "apscheduler.schedulers.asyncio")):
        for _ in chosen(subject):
            yield Figure(work, f"import {module}", _milliseconds(sys.executable, "-c", f"import {module}"), "ms")
    with Trial(CRONKIT, jobs=1000, due=_hours_away()) as trial:
        store, began = App(trial.url).store, time.perf_counter()
        trial.launch([_COMMAND, "run", "on_cronkit:app", "--url", trial.url])
        wait_until(lambda: sum(tally.count for tally in store.tally(JOBS).values()) == 1000)
        yield Figure(work, "cronkit run, until 1,000 jobs are stored", (time.perf_counter() - began) * 1000, "ms")
        yield Figure(work, "cronkit status of them", _milliseconds(_COMMAND, "status", "--url", trial.url), "ms")
