"""How many workers there are, over hours of pretended time."""

from collections import Counter

import pytest

from cronkit.runner.processes import pool as pool_module
from cronkit.runner.processes.handle import Worker
from cronkit.runner.processes.pool import ALONE, ISOLATED, WorkerPool


class Quiet(Worker):
    def send(self, messages):
        pass

    def kill(self):
        self.killed = True


class Bench:
    def __init__(self):
        self.now, self.spawned, self.pool = 0, 0, WorkerPool(self._spawn)

    def _spawn(self):
        self.spawned += 1
        worker = Quiet()
        worker.idle_since = self.now
        return worker

    def wait(self, seconds, expected):
        self.pool.expect(Counter(expected))
        for _ in range(seconds):
            self.now += 1000
            self.pool.resize(Counter())
            for worker in self.pool.workers.copy():
                if worker.is_leaving:
                    self.pool.remove(worker, "exited")
                elif not worker.ready:
                    self.pool.booted(worker)

    def run(self, *placements):
        used = []
        for placement in placements:
            used.append(worker := self.pool.available(placement)[0])
            self.pool.assign(worker, placement, 1)
        for worker in used:
            self.pool.release(worker)


@pytest.fixture
def bench(monkeypatch):
    bench = Bench()
    monkeypatch.setattr(pool_module, "uptime", lambda: bench.now)
    return bench


def test_minutely_jobs_keep_their_workers(bench):
    placements = ["jobs 3", "jobs 4", ALONE, ALONE]
    for _ in range(60):
        bench.wait(30, [])
        bench.wait(30, placements)
        bench.run(*placements)
    assert bench.spawned == 4


def test_an_isolated_job_costs_one_worker_a_run(bench):
    for _ in range(10):
        bench.wait(270, ["tasks 3"])
        bench.wait(30, ["tasks 3", ISOLATED])
        bench.run(ISOLATED, "tasks 3")
    assert bench.spawned == 11


def test_a_worker_whose_import_hangs_is_replaced(bench):
    bench.pool.booted = lambda worker: None
    bench.wait(310, [])
    assert (bench.spawned, len(bench.pool.workers)) == (2, 1)


def test_workers_are_retired_after_a_burst(bench):
    bench.wait(30, [ALONE] * 10)
    bench.run(*[ALONE] * 10)
    bench.wait(3600, [])
    assert (bench.spawned, len(bench.pool.workers)) == (10, 1)
