"""Real runners, started through the installed command, and the marks that their jobs leave."""

import json
import os
import re
import signal
import subprocess
import sys
import textwrap
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

import psutil

from cronkit import App, CronkitError
from tests.support import wait_until

CRONKIT = str(Path(sys.executable).with_name("cronkit"))

PRELUDE = '''
import asyncio, json, os, time
import cronkit
from cronkit import app, between, cron


def mark(what, ctx=None, **more):
    """Leave one line that does not depend on cronkit's own records."""
    line = {"what": what, "at": time.time(), "pid": os.getpid(), "runner": os.environ.get("RUNNER"), **more}
    if ctx:
        line |= {"name": ctx.name, "tick": ctx.scheduled_at.timestamp(), "attempt": ctx.attempt, "fence": ctx.fence}
    with open(os.environ["MARKS"], "a") as file:
        file.write(json.dumps(line) + "\\n")


def wait_for_file(name):
    while not os.path.exists(name):
        time.sleep(0.02)
'''


class Runner:
    def __init__(self, name, command, folder, env):
        self.name, self._log = name, folder / f"{name}.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                command, cwd=folder, env={**env, "RUNNER": name}, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    @property
    def log(self):
        return self._log.read_text()

    def wait_for_log(self, text, timeout=20):
        wait_until(lambda: text in self.log, timeout)

    def family(self):
        """The coordinator, then its workers, guards and their children."""
        with suppress(psutil.NoSuchProcess):
            if self.process.poll() is None:
                return [coordinator := psutil.Process(self.process.pid), *coordinator.children(recursive=True)]
        return []

    def guards(self):
        """By the process id of the worker, or the template, that each one guards."""
        found = {}
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                if (name := process.name()).startswith("guard ") and is_alive(process.pid):
                    found[int(name.removeprefix("guard "))] = process
        return found

    def signal_all(self, number):
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def stop(self, timeout=30):
        """SIGTERM, and the exit code."""
        self.process.terminate()
        return self.process.wait(timeout)

    def kill(self):
        self.signal_all(signal.SIGKILL)
        self.process.wait()


class Fleet:
    def __init__(self, folder, url):
        self.folder, self.url, self.runners = folder, url, []
        self.env = {**os.environ, "CRONKIT_URL": url, "MARKS": str(folder / "marks.jsonl")}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for runner in self.runners:
            runner.kill()
            print(f"--- {runner.name}\n{runner.log[-8000:]}")  # pytest shows this for a failed test.

    def write(self, source, module="jobs"):
        """An app, with `mark`, `cron`, `app` and the usual modules already there."""
        (self.folder / f"{module}.py").write_text(PRELUDE + textwrap.dedent(source))

    def start(self, *options, target="jobs:app", env=None):
        return self.spawn([CRONKIT, "run", target, *options], env)

    def spawn(self, command, env=None):
        self.runners.append(Runner(f"runner{len(self.runners)}", command, self.folder, {**self.env, **(env or {})}))
        return self.runners[-1]

    def cli(self, *args, timeout=60):
        return subprocess.run(
            [CRONKIT, *args], cwd=self.folder, env=self.env, capture_output=True, text=True, timeout=timeout
        )

    def json(self, *args):
        result = self.cli(*args, "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def marks(self, what=None, **equal):
        path = Path(self.env["MARKS"])
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        wanted = {"what": what, **equal} if what else equal
        return [SimpleNamespace(**mark) for mark in map(json.loads, lines) if wanted.items() <= mark.items()]

    def wait_for(self, count, what=None, timeout=30, **equal):
        """At least `count` such marks."""
        wait_until(lambda: len(self.marks(what, **equal)) >= count, timeout)
        return self.marks(what, **equal)

    @cached_property
    def app(self):
        """For reading and steering without the cost of a process."""
        return App(self.url)

    def ready(self, *options, **more):
        """A runner that has stored its jobs."""
        runner = self.start(*options, **more)

        def has_signed_in():
            with suppress(CronkitError):
                status, log = self.app.status(), runner.log
                listed = set(re.findall(r" Job (\S+): ", log))
                is_live = any(one.pid == runner.process.pid for one in status.runners)
                return is_live and (listed or "Task handlers" in log) and listed <= {job.name for job in status.jobs}

        wait_until(has_signed_in, 30)
        return runner

    def trigger(self, *jobs):
        for job in jobs:
            self.app.trigger(job)

    def finished(self, task_id, timeout=30):
        return wait_until(lambda: (task := self.app.tasks.get(task_id)).finished_at and task, timeout)

    def output(self, job, words):
        """The newest attempt's stored output, once it has these words."""
        return wait_until(lambda: next((log.text for log in self.app.logs(job)[:1] if words in log.text), None))

    def touch(self, name):
        (self.folder / name).touch()

    def attempts(self, job, count=1, timeout=30):
        """At least `count` finished attempts, oldest first."""

        def finished():
            found = [one for one in reversed(self.app.history(job)) if one.attempt]
            return len(found) >= count and found

        finished.__qualname__ = f"{count} attempts of {job}"
        return wait_until(finished, timeout)


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
