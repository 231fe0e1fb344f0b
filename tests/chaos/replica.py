"""One place in the fleet: its links, its clock, and the runners that come and go there."""

import json
import os
import signal
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from tests.support.fleet import CRONKIT, Runner
from tests.support.proxy import Proxy

HERE = Path(__file__).parent
GRACE = 1


def send(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


class Replica(ExitStack):
    def __init__(self, name, version, backend, folder, sabotage):
        super().__init__()
        self.name, self.version, self.runners = name, version, []
        self.faults = {}
        """The kind of fault that has each of its parts."""
        self.sound_since = time.time()
        self.proxies = [self.enter_context(Proxy(port)) for port in backend.ports]
        self._folder, self._clock = folder, folder / f"{name}.clock"
        routes = {proxy.target_port: proxy.port for proxy in self.proxies}
        self._env = {name: value for name, value in os.environ.items() if not name.startswith("CRONKIT_")} | {
            "CRONKIT_URL": backend.url_through(routes),
            "PYTHONPATH": os.pathsep.join(map(str, [HERE / "site", HERE / "apps", HERE.parents[1]])),
            "CHAOS_MARKS": str(folder / "marks.jsonl"),
            "CHAOS_CLOCK": str(self._clock),
            "CHAOS_ROUTES": json.dumps(routes),
            "CHAOS_SABOTAGE": sabotage or "",
        }
        self.set_clock(0)

    @property
    def runner(self):
        return self.runners[-1]

    @property
    def is_up(self):
        """Its runner has loaded the app and handles signals. Both come before the first line of its log."""
        return (self._folder / f"{self.runner.name}.log").stat().st_size > 0

    def start(self):
        command = [CRONKIT, "run", "workload:app", "--grace", str(GRACE), "--log-format", "json"]
        env = self._env | {"CHAOS_VERSION": str(self.version)}
        self.runners.append(Runner(f"{self.name}{len(self.runners)}-v{self.version}", command, self._folder, env))
        self.callback(self.runner.kill)

    def set_clock(self, offset):
        draft = self._clock.with_suffix(".new")
        draft.write_text(str(offset))
        draft.replace(self._clock)

    def processes(self, role):
        """Of the present runner. Workers, guards and children each come with their worker's id."""
        family = self.runner.family()
        if role in ("all", "coordinator"):
            return family if role == "all" else family[:1]
        guards = self.runner.guards()
        if role == "guard":
            return list(guards.items())
        found = []
        for process in family[1:]:
            with suppress(ProcessLookupError):
                if (leader := os.getsid(process.pid)) in guards:  # The template counts as a worker.
                    its_role = "worker" if leader == process.pid else "child"
                else:
                    its_role = "guard-parent" if leader == process.pid else None
                if its_role == role:
                    found.append((leader, process))
        return found

    def kill(self, role):
        send(self.processes(role), signal.SIGKILL)
        self.runner.process.wait()
