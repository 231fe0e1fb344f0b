"""A fleet on one store, and the rules for which fault may strike where."""

import threading
import time
from contextlib import ExitStack, contextmanager, suppress

from cronkit.errors import CronkitError
from tests.chaos.catalog import VERSIONS
from tests.chaos.client import Client
from tests.chaos.faults import KINDS
from tests.chaos.judge import Violation
from tests.chaos.marks import Reader, uptime
from tests.chaos.replica import Replica
from tests.support import wait_until

PATIENCE = 60
VITAL = {"runner", "link"}
"""A fault in these keeps the coordinator from the store."""


class Rig(ExitStack):
    def __init__(self, backend, folder, replicas, seed, sabotage):
        super().__init__()
        self.backend, self.marks = backend, Reader(folder / "marks.jsonl")
        self.violations, self.erasures = [], []
        self.client = Client(backend.url, seed)
        self.callback(self.client.app.store.close)
        self.replicas = [
            self.enter_context(Replica(chr(ord("a") + number), VERSIONS[number % 2], backend, folder, sabotage))
            for number in range(replicas)
        ]
        self._journal = self.enter_context((folder / "faults.log").open("w", buffering=1))
        self._store_is_busy = self._shielded = False
        self._struck = set()
        self._lock = threading.Lock()

    def note(self, text):
        self._journal.write(f"{uptime():.3f} {time.time():.3f} {text}\n")

    def violate(self, rule, detail):
        self.violations.append(Violation(rule, detail))

    def is_sound(self, replica):
        return not VITAL & replica.faults.keys()

    def reserve(self, name, random):
        """Somewhere for this kind of fault to strike now, as (target, description, release), or None."""
        part = KINDS[name].part
        with self._lock:
            if part == "store":
                return self._reserve_store()
            if part in VITAL or part == "clock":
                return self._reserve_replica(name, part, random)
            return self._reserve_process(part, random)

    def _reserve_store(self):
        if self._store_is_busy:
            return None
        self._store_is_busy = True
        return self.backend.server, "the store", lambda: setattr(self, "_store_is_busy", False)

    def _reserve_replica(self, name, part, random):
        free = [replica for replica in self.replicas if part not in replica.faults]
        if part in VITAL:
            # One replica is left able to take over, or an overlap would have no chance to show.
            free = [one for one in free if any(self.is_sound(other) for other in self.replicas if other is not one)]
        if name == "deploy":  # Both versions stay, so that every job has a runner that knows it.
            free = [one for one in free if sum(other.version == one.version for other in self.replicas) > 1]
            free = [] if any("deploy" in one.faults.values() for one in self.replicas) else free
        if not free or (self._shielded and part in VITAL):
            return None
        replica = random.choice(free)
        replica.faults = replica.faults | {part: name}

        def release():
            with self._lock:
                replica.sound_since = time.time() if part in VITAL else replica.sound_since
                replica.faults = {other: kind for other, kind in replica.faults.items() if other != part}

        return replica, replica.runner.name, release

    def _reserve_process(self, role, random):
        replica = random.choice(self.replicas)
        found = [(worker, one) for worker, one in replica.processes(role) if one not in self._struck]
        if not replica.is_up:  # A runner whose first import of the app dies refuses to start, as it should.
            return None
        busy = {attempt.pid for attempt in self.marks.attempts()[-50:] if attempt.last_seen > uptime() - 0.3}
        if not (found := [(worker, one) for worker, one in found if worker in busy] or found):
            return None
        worker, process = random.choice(found)
        self._struck.add(process)
        return process, f"{replica.runner.name} pid {process.pid} of {worker}", lambda: self._struck.remove(process)

    @contextmanager
    def shield(self):
        with self._lock:
            self._shielded = True
        try:
            yield
        finally:
            self._shielded = False

    def wait_until_up(self, replica):
        wait_until(lambda: replica.is_up or replica.runner.process.poll() is not None, PATIENCE)

    def wait_until_seen(self, since):
        """Until the store has heard from each replica after the time given for it."""

        def all_were_seen():
            time.sleep(0.2)
            with suppress(CronkitError):
                seen = {runner.pid: runner.seen_at.timestamp() for runner in self.client.app.status().runners}
                return all(seen.get(replica.runner.process.pid, 0) > then for replica, then in since.items())

        wait_until(all_were_seen, PATIENCE)

    def replace_crashed_runners(self):
        with self._lock:
            for replica in self.replicas:
                if "runner" not in replica.faults and (code := replica.runner.process.poll()) is not None:
                    self.violate("crash", f"{replica.runner.name} exited with {code}: {replica.runner.log[-600:]}")
                    replica.start()
