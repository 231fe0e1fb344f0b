"""Each kind of store on a server of its own, and what the `wide` suite puts in it."""

import itertools
import os
import sys
import tempfile
import time
from contextlib import closing, contextmanager

from benchmarks.subjects.on_any_store import build
from benchmarks.trial import Subject, Trial
from cronkit import App
from tests.client.world import World
from tests.support.databases import MariadbServer, PostgresqlServer
from tests.support.redis import RedisServer

COMMAND = os.path.join(os.path.dirname(sys.executable), "cronkit")
TARGET = "on_any_store:app"
JOB = "job-0"
FEW_JOBS, FEW_PENDING = 10, 1000
_CHUNK = 20_000
_serial = itertools.count()


@contextmanager
def _redis():
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder, "--slowlog-log-slower-than", 100) as server:
        yield server, [server.url.removesuffix("/0") + f"/{number}" for number in range(2)]


@contextmanager
def _sqlite():
    with tempfile.TemporaryDirectory() as folder:
        yield None, [f"sqlite:///{folder}/{number}.db" for number in range(2)]


@contextmanager
def _database(kind):
    with kind() as server:
        yield server, [server.new_database() for _ in range(2)]


STORES = {
    "Redis": _redis,
    "SQLite": _sqlite,
    "PostgreSQL": lambda: _database(PostgresqlServer),
    "MariaDB": lambda: _database(MariadbServer),
}
"""Each gives its server, and the URLs of two empty stores."""


def unique():
    return f"unique-{next(_serial)}"


def milliseconds(action):
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


def fill(url, count):
    """Reminders that are not due for a month, ten to a user."""
    app = App(url)
    with closing(app.store):
        for first in range(0, count, _CHUNK):
            app.tasks.add_many(
                {"name": "later", "args": {"text": "hi"}, "delay": 30 * 86400, "tags": {"user": f"U{number // 10}"}}
                for number in range(first, min(first + _CHUNK, count))
            )


class TrialOn(Trial):
    """A trial whose runners use the store at `url`."""

    def __init__(self, url, jobs, variant=""):
        super().__init__(Subject("cronkit", "on_any_store", variant), jobs=jobs)
        self.url = self._workload["url"] = url


class Site:
    """One store, with an app on it. Methods that add tasks return what a call needs to find them."""

    def __init__(self, url):
        self.url, self.jobs = url, FEW_JOBS
        self.app = build(url, self.jobs)

    def declare(self, jobs):
        self.app.store.close()
        self.jobs, self.app = jobs, build(self.url, jobs)
        self.app.run_due()

    def age(self, runs):
        """Give a job a history and a log, and let a runner appear to be live."""
        self.app.trigger(JOB)
        self.app.run_due()
        world = World(self.app)
        for _ in range(runs - 1):
            world.run(JOB)
        world.runner(list(self.app.registry.jobs), list(self.app.registry.handlers))

    def task(self, **options):
        return self.app.tasks.add("later", delay="1d", **options)

    def key(self):
        self.task(key=(key := unique()))
        return key

    def tag_of_ten(self):
        tag = unique()
        self.app.tasks.add_many([{"name": "later", "delay": "1d", "tags": {"user": tag}}] * 10)
        return tag

    def cancelled_task(self):
        self.app.tasks.cancel(task_id := self.task())
        return task_id

    def ten_to_prune(self):
        self.app.tasks.prune()
        self.app.tasks.cancel(tags={"user": self.tag_of_ten()})
        return "cancelled"

    def ten_due(self):
        self.app.tasks.add_many([{"name": "now"}] * 10)

    def job(self, *, paused):
        (self.app.pause if paused else self.app.resume)(JOB)
        return JOB

    def running_job(self):
        world = World(self.app)
        if world.stored(JOB).record.holder:
            world.finish(JOB)
        self.app.trigger(JOB)
        world.start(JOB)
        return JOB
