"""One subject on a fresh Redis, seen only from outside."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.support import free_port, wait_until
from tests.support.proxy import Proxy
from tests.support.redis import RedisServer

SUBJECTS = Path(__file__).with_name("subjects")


class Subject(NamedTuple):
    label: str
    program: str
    variant: str = ""


CRONKIT = Subject("cronkit", "on_cronkit")
HUEY = Subject("huey", "on_huey")
RQ = Subject("RQ", "on_rq")
DOCKET = Subject("pydocket", "on_docket")
APSCHEDULER = Subject("APScheduler in memory", "on_apscheduler")
APSCHEDULER_ON_REDIS = Subject("APScheduler on Redis", "on_apscheduler", "redis")


def usual_environment():
    """With bytecode cached and output buffered, as after an ordinary install."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "CRONKIT_"))}


class Trial(ExitStack):
    def __init__(self, subject, *, jobs=0, tasks=0, due=None, delay=0):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.redis = self.enter_context(RedisServer(self.folder))
        self.url = self.redis.url
        if delay:
            proxy = self.enter_context(Proxy(self.redis.port))
            proxy.delay(delay)
            self.url = f"redis://127.0.0.1:{proxy.port}"
        self._subject, self._replicas = subject, []
        self._workload = {"url": self.url, "jobs": jobs, "tasks": tasks, "due": due, "variant": subject.variant}
        self._workload["ports"] = [free_port(), free_port()]
        self.callback(self._kill)

    def launch(self, command=None):
        """Start one more replica, and return the seconds until it was ready."""
        number, began = len(self._replicas), time.time()
        env = {"WORKLOAD": json.dumps(self._workload), "REPLICA": str(number), "PYTHONPATH": str(SUBJECTS)}
        log, ready = self.folder / f"log-{number}", self.folder / f"ready-{number}"
        with log.open("w") as output:
            command = command or [sys.executable, "-m", self._subject.program]
            replica = subprocess.Popen(command, cwd=self.folder, env=usual_environment() | env, stderr=output)
        self._replicas.append(replica)
        wait_until(lambda: replica.poll() is not None or (ready.exists() and ready.read_text()), 120)
        if replica.poll() is not None:
            raise RuntimeError(f"{self._subject.label} exited:\n{log.read_text()}")
        return float(ready.read_text().split()[0]) - began

    def starts(self):
        """For each replica, when its jobs started."""
        return [[*map(float, path.read_text().split())] for path in sorted(self.folder.glob("starts-*"))]

    def wait_for_starts(self, count, timeout=120):
        deadline = time.time() + timeout
        while sum(map(len, self.starts())) < count:
            if time.time() > deadline:
                raise RuntimeError(f"{self._subject.label} did not start {count} jobs")
            time.sleep(1)  # Looking more often would take a core from the subject.
        starts = sorted(start for replica in self.starts() for start in replica)
        if len(starts) != count:
            raise RuntimeError(f"{self._subject.label} started {len(starts)} jobs, not {count}")
        return starts

    def processes(self):
        tops = [psutil.Process(replica.pid) for replica in self._replicas if replica.poll() is None]
        return [process for top in tops for process in (top, *top.children(recursive=True))]

    def cpu_seconds(self):
        """From the scheduler's nanoseconds, as an idle process uses less than one clock tick."""
        threads = (path for one in self.processes() for path in Path(f"/proc/{one.pid}/task").glob("*/schedstat"))
        return sum(int(path.read_text().split()[0]) for path in threads) / 1e9

    def megabytes(self):
        return sum(process.memory_full_info().pss for process in self.processes()) / 2**20

    def redis_work(self):
        """Commands, including those inside scripts; round trips that ran a script; and the server's CPU seconds."""
        with self.redis.client() as client:
            calls = {name: stats["calls"] for name, stats in client.info("commandstats").items()}
            cpu = client.info("cpu")
        own = sum(count for name, count in calls.items() if name.startswith(("cmdstat_info", "cmdstat_client")))
        return sum(calls.values()) - own, calls.get("cmdstat_evalsha", 0), cpu["used_cpu_sys"] + cpu["used_cpu_user"]

    def _kill(self):
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        for replica in self._replicas:
            replica.wait()
