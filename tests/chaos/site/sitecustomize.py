"""Loaded by every Python process of a replica: its wrong clock, its routes through proxies, and any sabotage."""

import json
import os
import socket
import sys
import threading
import time
from pathlib import Path


def follow_clock(path):
    """The file holds how many seconds the wall clock is off, and the rig replaces it to step the clock."""
    sys.modules["pytest"] = None  # time-machine would import it, which doubles the cost of starting a worker.
    import time_machine

    del sys.modules["pytest"]
    epoch = time.time() - time.monotonic()
    traveller = time_machine.travel(time.time()).start()

    def step(old):
        if (new := float(path.read_text())) != old:
            traveller.move_to(epoch + time.monotonic() + new)
            time.time()  # The clock goes on from its first reading.
        return new

    def follow(offset):
        while True:
            time.sleep(0.25)
            offset = step(offset)

    def start():
        threading.Thread(target=follow, args=[step(None)], daemon=True).start()

    start()
    os.register_at_fork(after_in_child=start)  # Or the runner would not fork its workers.


def route(ports):
    """Sentinels give out the servers' own ports, which would lead around the replica's proxies."""
    resolve = socket.getaddrinfo
    socket.getaddrinfo = lambda host, port, *more, **named: resolve(host, ports.get(str(port), port), *more, **named)


def switch_off_guard():
    from cronkit.runner.processes.guard import ProcessGuard

    ProcessGuard.set = lambda *_: None


def switch_off_own_processes():
    from cronkit.runner.processes.pool import WorkerPool

    WorkerPool.gives_own = lambda _, placement: placement.group is None


def switch_off_version_check():
    from cronkit.runner.state.connection import StoreConnection

    swap = StoreConnection.swap

    def overwrite(connection, writes, *more, **named):
        for write, current in zip(writes, connection.store.read([write.key for write in writes])[1], strict=True):
            write.old = current
        return swap(connection, writes, *more, **named)

    StoreConnection.swap = overwrite


follow_clock(Path(os.environ["CHAOS_CLOCK"]))
route(json.loads(os.environ["CHAOS_ROUTES"]))
if sabotage := os.environ.pop("CHAOS_SABOTAGE", None):
    {"guard": switch_off_guard, "own-processes": switch_off_own_processes, "version-check": switch_off_version_check}[
        sabotage
    ]()
