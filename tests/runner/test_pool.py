"""Who gets a process, and how many there are, over hours of pretended time."""

import pytest

from cronkit.policy.records import Plan
from cronkit.runner.processes import budget as budget_module
from cronkit.runner.processes import pool as pool_module
from cronkit.runner.processes import scaler as scaler_module
from cronkit.runner.processes.budget import MEGABYTE, memory_limit
from cronkit.runner.processes.handle import Worker
from cronkit.runner.processes.placement import placement_of
from cronkit.runner.processes.pool import Demand, WorkerPool
from cronkit.runner.processes.scaler import Scaler
from cronkit.worker.protocol import Spec


def placed(schedule="* * * * *", *, backoff=None, timeout=None, isolate=False):
    plan = schedule and Plan(schedule)
    return placement_of(
        Spec("name", plan, backoff, None, timeout, isolate, True, False, 1, None, None, None, "", 0), 30_000
    )


MINUTELY, NIGHTLY, TIMED, ISOLATED, TASK = (
    placed(),
    placed("@daily"),
    placed(timeout=1),
    placed(isolate=True),
    placed(None),
)


class Quiet(Worker):
    megabytes = 100

    def send(self, messages):
        pass

    def kill(self):
        self.killed = True

    def size(self):
        return self.megabytes * MEGABYTE


class Bench:
    """It stands in for the spawner, whose forks cost 8 MB."""

    def __init__(self, memory=None):
        self.now, self.spawned, self.template = 0, 0, Quiet()
        self.pool = WorkerPool(self, memory=memory and memory * MEGABYTE)
        self.scaler = Scaler(self.pool, has_hooks=False)

    def room(self, booting):
        return 100

    def spawn(self):
        self.spawned += 1
        worker = Quiet()
        worker.idle_since = self.now
        return worker

    def check_template(self):
        pass

    def exited(self, worker):
        pass

    def wait(self, seconds, jobs=(), handlers=(), blocked=None):
        for _ in range(seconds):
            self.now += 1000
            self.scaler.expect(jobs, handlers)
            self.scaler.resize(blocked or Demand())
            for worker in self.pool.workers.copy():
                if worker.is_leaving and not worker.load:
                    self.pool.remove(worker, "exited")
                elif not worker.ready:
                    self.pool.booted(worker)

    def start(self, placement, names):
        """The workers of those that get one to themselves, now or after a wait."""
        started, names = {}, list(names)
        while True:
            given, waiting = self.pool.own(placement, names, blocked := Demand())
            for index, worker in given.items():
                self.pool.assign(worker, placement, 1, names[index])
                started[names[index]] = worker
            names = [name for name in names if name not in started]
            if not waiting:
                return started
            self.wait(1, blocked=blocked)

    def run(self, placement, names):
        for worker in (started := self.start(placement, names)).values():
            self.pool.release(worker)
            self.pool.replace_if_large(worker)
        return started


@pytest.fixture
def make(monkeypatch):
    def make(memory=None, limit=24_000):
        bench = Bench(memory)
        for module in (pool_module, scaler_module):
            monkeypatch.setattr(module, "uptime", lambda: bench.now)
        monkeypatch.setattr(budget_module, "memory_limit", lambda: limit * MEGABYTE)
        bench.wait(1)
        return bench

    return make


def names(count, prefix="job"):
    return [f"{prefix}{number}" for number in range(count)]


def test_minutely_jobs_keep_their_processes(make):
    bench, runs = make(), []
    for _ in range(60):
        bench.wait(30)
        bench.wait(31, [(MINUTELY, names(4))])
        runs.append(bench.run(MINUTELY, names(4)))
    assert all(one == runs[0] for one in runs) and bench.spawned == 5  # With the spare.


def test_an_isolated_job_costs_one_worker_a_run(make):
    bench = make()
    for _ in range(10):
        bench.wait(270)
        bench.wait(30, [(ISOLATED, ["job"])])
        assert bench.run(ISOLATED, ["job"])
    assert bench.spawned == 10


def test_a_worker_whose_start_hangs_is_replaced(make):
    bench = make()
    bench.pool.booted = lambda worker: None
    bench.run(ISOLATED, ["job"])
    bench.wait(310)
    assert (bench.spawned, len(bench.pool.workers)) == (3, 1)


def test_workers_are_retired_after_a_burst(make):
    bench = make()
    assert len(bench.run(TIMED, names(10))) == 10
    bench.wait(3600)
    assert len(bench.pool.workers) == 1


def test_frequent_jobs_leave_room_for_rare_ones(make):
    bench = make(memory=64)
    assert len(bench.start(MINUTELY, names(100))) == 6
    assert len(bench.start(NIGHTLY, names(100, "nightly"))) == 2


def test_an_idle_process_serves_another_job_only_past_the_budget_and_never_a_less_pressing_one(make):
    bench = make(memory=32)
    minutely = bench.run(MINUTELY, names(3))
    nightly = bench.run(NIGHTLY, names(2, "nightly"))
    assert len(set(nightly.values()) & set(minutely.values())) == 1
    assert set(bench.run(MINUTELY, names(9)).values()) == set(minutely.values()) - set(nightly.values())


def test_jobs_that_cannot_share_go_past_the_usual_budget_but_not_a_containers_limit(make):
    assert len(make().start(TIMED, names(200))) == 200
    assert 1 <= len(make(limit=512).start(TIMED, names(200))) <= (512 - 100) / 2 / 8
    assert len(make(limit=64).start(TIMED, names(200))) == 1


def test_a_worker_that_has_grown_large_is_replaced_between_attempts(make):
    bench = make()
    (worker,) = bench.run(MINUTELY, ["job"]).values()
    worker.megabytes += 300
    assert bench.run(MINUTELY, ["job"]) == {"job": worker}
    assert bench.run(MINUTELY, ["job"]) != {"job": worker}


def test_rare_jobs_and_those_with_no_backoff_come_first():
    order = [placed("@daily"), placed("@daily", backoff=(1,)), placed(), placed(backoff=(1,))]
    assert [one.rank for one in order] == sorted({one.rank for one in order})


def test_tasks_share_only_with_those_that_a_kill_would_cost_the_same():
    kinds = [
        placed(None, backoff=backoff, timeout=timeout) for backoff in (None, (1,)) for timeout in (None, 1000, 10**6)
    ]
    assert len({one.group for one in kinds}) == 6 and not TASK.wants_own


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/", {"memory.max": 512}),
        ("0::/pods/a/b", {"pods/a/b/memory.max": "max", "pods/a/memory.max": 512, "pods/memory.max": 900}),
        ("5:cpu:/x\n4:memory:/docker/abc", {"memory/memory.limit_in_bytes": 512}),
    ],
)
def test_a_containers_limit_is_found(tmp_path, groups, files):
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert memory_limit(tmp_path) == 512
