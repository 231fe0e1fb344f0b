"""The faults. Each runs on a thread of its own, and undoes itself before it returns."""

import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from tests.chaos import store_faults
from tests.chaos.catalog import LEASE
from tests.chaos.replica import GRACE, send

YEAR = 365 * 86400
EXIT_TIME = GRACE + 8


class Kind(NamedTuple):
    inject: Callable
    weight: float
    part: str
    """What it occupies: a replica's "runner", "link", "clock" or one of its processes by role, or the "store"."""
    stores: tuple[str, ...] = ("redis", "sentinel", "sqlite", "postgresql", "mysql")


def duration(random):
    """Well within a lease, about as long, or enough for another runner to take over."""
    return LEASE * random.uniform(*random.choice([(0.05, 0.5), (0.5, 1.1), (1.1, 1.8)]))


@contextmanager
def stopped(processes):
    send(processes, signal.SIGSTOP)
    try:
        yield
    finally:
        send(processes, signal.SIGCONT)


def kill_process(rig, process, random):
    send([process], signal.SIGKILL)


def stop_process(rig, process, random):
    with stopped([process]):
        time.sleep(duration(random))


def kill_runner(role, rig, replica, random):
    replica.kill(role)
    replica.start()
    rig.wait_until_up(replica)


def stop_runner(role, rig, replica, random):
    with stopped(replica.processes(role)):
        time.sleep(duration(random))


def terminate(rig, replica, random):
    """As a service manager does it: to the main process or to all, with the successor started meanwhile."""
    old = replica.runner
    send(replica.processes(random.choice(["coordinator", "all"])), signal.SIGTERM)
    replica.start()
    await_exit(rig, old)
    rig.wait_until_up(replica)


def deploy(rig, replica, random):
    replica.version = 3 - replica.version
    terminate(rig, replica, random)


def await_exit(rig, runner):
    try:
        code = runner.process.wait(2 * EXIT_TIME)  # Doubled, because the machine may be busy.
    except subprocess.TimeoutExpired:
        runner.kill()
        code = "nothing in time"
    if code != 0:
        rig.violate("shutdown", f"{runner.name} answered SIGTERM with {code}")


def break_link(how, rig, replica, random):
    arguments = [random.choice([0.02, 0.1, 0.3, 0.9])] if how == "delay" else []
    for proxy in replica.proxies:
        getattr(proxy, how)(*arguments)
    time.sleep(duration(random))
    for proxy in replica.proxies:
        proxy.heal()


def skew_clock(rig, replica, random):
    """It stays wrong, also for the replica's next runner."""
    replica.set_clock(random.choice([-90, -5, -0.7, 0.7, 5, 90]))


def step_clock(rig, replica, random):
    replica.set_clock(random.choice([-YEAR, -120, 3600, 10 * YEAR]))
    time.sleep(duration(random))
    replica.set_clock(0)


NETWORKED = ("redis", "sentinel", "postgresql", "mysql")
KINDS = {
    "kill-worker": Kind(kill_process, 9, "worker"),
    "kill-guard": Kind(kill_process, 7, "guard"),
    "kill-child": Kind(kill_process, 3, "child"),
    "kill-guard-parent": Kind(kill_process, 1, "guard-parent"),
    "stop-worker": Kind(stop_process, 12, "worker"),
    "stop-guard": Kind(stop_process, 12, "guard"),
    "stop-child": Kind(stop_process, 4, "child"),
    "kill-coordinator": Kind(partial(kill_runner, "coordinator"), 2, "runner"),
    "kill-all": Kind(partial(kill_runner, "all"), 1.5, "runner"),
    "stop-coordinator": Kind(partial(stop_runner, "coordinator"), 5, "runner"),
    "stop-all": Kind(partial(stop_runner, "all"), 4, "runner"),
    "sigterm": Kind(terminate, 1, "runner"),
    "deploy": Kind(deploy, 2, "runner"),
    "cut-link": Kind(partial(break_link, "cut"), 7, "link", NETWORKED),
    "blackhole-link": Kind(partial(break_link, "blackhole"), 7, "link", NETWORKED),
    "delay-link": Kind(partial(break_link, "delay"), 6, "link", NETWORKED),
    "skew-clock": Kind(skew_clock, 7, "clock"),
    "step-clock": Kind(step_clock, 7, "clock"),
    "restart-durable": Kind(store_faults.restart_durable, 1, "store", ("redis", "postgresql", "mysql")),
    "restart-empty": Kind(store_faults.restart_empty, 0.5, "store", ("redis",)),
    "restart-stale": Kind(store_faults.restart_stale, 0.5, "store", ("redis",)),
    "flush": Kind(store_faults.flush, 0.5, "store", ("redis",)),
    "failover-killed": Kind(store_faults.fail_over_killed, 1.5, "store", ("sentinel",)),
    "failover-frozen": Kind(store_faults.fail_over_frozen, 1.5, "store", ("sentinel",)),
}


def deal(store, count, random, only=()):
    """The kinds of fault to inject, in order. Each kind comes once before any comes twice, the store's first."""
    kinds = [name for name, kind in KINDS.items() if store in kind.stores and (not only or name in only)]
    if not kinds:
        return []
    each = sorted(random.sample(kinds, len(kinds)), key=lambda name: KINDS[name].part != "store")
    return (each + random.choices(kinds, [KINDS[name].weight for name in kinds], k=count))[:count]
