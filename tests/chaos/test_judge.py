import random
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from tests.chaos import judge
from tests.chaos.faults import KINDS, deal
from tests.chaos.judge import Account, Erasure, Task
from tests.chaos.marks import Attempt, Reader
from tests.chaos.soak import Sample, is_level


def attempt(tick, started=None, lasts=0.5, *, name="job", task=None, number=1, fence=None, returned=True):
    started = tick if started is None else started
    fence = int(started * 1000) if fence is None else fence
    return Attempt(name, task, tick * 1000, number, fence, "a", 1, started, started + lasts, returned)


def rules(violations):
    return [violation.rule for violation in violations]


def test_a_long_attempt_overlaps_each_one_that_starts_during_it():
    assert rules(judge.overlaps([attempt(1, lasts=2.5), attempt(2), attempt(3), attempt(4)], ())) == ["overlap"] * 2


def test_tasks_of_one_handler_may_run_together_unless_it_is_paced():
    attempts = [attempt(1, task="#1"), attempt(1, 1.2, task="#2"), attempt(1, name="other")]

    assert rules(judge.overlaps(attempts, ())) == []
    assert rules(judge.overlaps(attempts, {"job", "other"})) == ["overlap"]


def test_a_childs_heartbeat_keeps_its_attempt_alive(tmp_path):
    path = tmp_path / "marks"
    reader = Reader(path)
    path.write_text(
        '["x", "start", 1, "job", null, 1000, 1, 1, "a", 1]\n["x", "return", 1.1]\n'
        '["y", "start", 2, "job", null, 2000, 1, 2, "b", 2]\n["y", "ali["x", "alive", 2.'
    )
    assert rules(judge.overlaps(reader.attempts(), ())) == []

    with path.open("a") as file:
        file.write("5]\n")
    assert rules(judge.overlaps(reader.attempts(), ())) == ["overlap"]


@pytest.mark.parametrize(
    ("numbers", "retried", "twice"),
    [((1, 2), {"job"}, False), ((1, 1), {"job"}, True), ((2, 1), {"job"}, True), ((1, 2), set(), True)],
)
def test_a_tick_comes_again_only_as_a_retry(numbers, retried, twice):
    attempts = [attempt(1, started, number=number) for started, number in enumerate(numbers, 1)]

    assert rules(judge.repeats(attempts, retried)) == ["tick twice"] * twice


@pytest.mark.parametrize(("second", "found"), [(6, []), (5, ["fence"]), (4, ["fence"])])
def test_fences_must_rise(second, found):
    assert rules(judge.falling_fences([attempt(2, fence=second), attempt(1, fence=5)])) == found


def test_nothing_starts_before_its_tick():
    assert rules(judge.early_starts([attempt(101, 1.01), attempt(102, 1.3)], boot_time=100)) == ["early"]


@pytest.mark.parametrize(
    ("not_run", "lost", "found"),
    [
        (4, set(), []),
        (3, {3000}, []),
        (3, set(), ["silent tick"]),
        (3, {2000}, ["silent tick"]),
        (5, set(), ["miscounted"]),
    ],
)
def test_every_tick_ran_or_was_counted_once(not_run, lost, found):
    account = Account({1000}, first=1000, newest=6000, not_run=not_run, lost=lost)

    assert rules(judge.unaccounted_ticks([attempt(2), attempt(5)], {"job": account})) == found


@pytest.mark.parametrize(("not_run", "found"), [(0, ["silent tick"]), (1, []), (3, []), (4, ["miscounted"])])
def test_ticks_that_only_one_version_has_need_not_have_come(not_run, found):
    account = Account({1000, 2000}, first=2000, newest=6000, not_run=not_run)

    assert rules(judge.unaccounted_ticks([attempt(2), attempt(6)], {"job": account})) == found


@pytest.mark.parametrize(
    ("facts", "returned", "erasures", "found"),
    [
        ({"status": "ok"}, [False, True], [], []),
        ({"status": "ok"}, [False], [], ["false end"]),
        ({"status": "failed"}, [False], [], []),
        ({"status": "failed", "lost": True}, [], [], []),
        ({"status": "failed"}, [], [], ["false end"]),
        ({"status": "cancelled", "cancelled": True}, [], [], []),
        ({"status": "cancelled"}, [], [], ["false end"]),
        ({"status": "expired"}, [], [], ["false end"]),
        ({"status": "pending"}, [], [Erasure(0, 20)], ["task lost"]),
        ({}, [], [], ["task lost"]),
        ({}, [], [Erasure(0, 20)], []),
        ({}, [], [Erasure(0, 9), Erasure(12, 20)], ["task lost"]),
    ],
)
def test_an_acknowledged_task_ends_unless_its_write_was_erased(facts, returned, erasures, found):
    attempts = [attempt(11, task="#1", returned=one) for one in returned]

    assert rules(judge.unfinished_tasks(attempts, [Task("job", "#1", 10, 11, **facts)], erasures)) == found


@pytest.mark.parametrize(
    ("error", "retry_at", "of_jobs", "of_tasks"),
    [("its worker exited with code 42", 5, 1, 0), ("its worker exited with code 42", 6, 1, 1), ("signal 9", 6, 0, 0)],
)
def test_healthy_work_never_pays_for_a_crash(error, retry_at, of_jobs, of_tasks):
    entry = SimpleNamespace(status="lost", error=error, finished_at=5, retry_at=retry_at, attempt=1)

    assert len(list(judge.failed_for_neighbours({"job": [entry]}, [], 42))) == of_jobs
    assert len(list(judge.failed_for_neighbours({}, [Task("task", "#1", 0, 0, attempts=[entry])], 42))) == of_tasks


def test_a_fleet_that_does_little_does_not_pass():
    attempts = [attempt(1), attempt(2), attempt(3)]

    assert rules(judge.too_little(attempts, {"job"}, 2, began=2, ended=9)) == []
    assert rules(judge.too_little(attempts, {"job"}, 3, began=2, ended=9)) == ["too little ran"]
    assert rules(judge.too_little(attempts, {"job", "idle"}, 2, began=2, ended=9)) == ["too little ran"]
    assert rules(judge.not_resumed(attempts, {"job"}, since=2)) == []
    assert rules(judge.not_resumed(attempts, {"job"}, since=4)) == ["stuck"]


def test_the_seed_fixes_the_faults_and_every_kind_comes_early():
    first, again, other = (deal("redis", 100, random.Random(seed)) for seed in (1, 1, 2))
    kinds = {name for name, kind in KINDS.items() if "redis" in kind.stores}

    assert first == again != other
    assert set(first[: len(kinds)]) == kinds


@pytest.mark.parametrize(
    ("memory", "level"),
    [
        (lambda runs: 100 + min(runs, 40_000) / 1000, True),
        (lambda runs: 100 + 50 * (runs % 7000 == 0), True),
        (lambda runs: 100 + runs / 4000, False),
    ],
    ids=["a cache fills", "spikes", "a leak"],
)
def test_only_steady_growth_fails_the_soak(memory, level):
    samples = [Sample(runs, memory(runs), 0, 0, 0) for runs in range(1000, 100_001, 1000)]

    assert is_level(samples, "memory") == level


def test_a_failed_run_that_never_reached_the_hook_is_found():
    def entry(tick, status, fence, retry_at=None):
        at = datetime.fromtimestamp(tick, UTC)
        return SimpleNamespace(
            status=status, fence=fence, retry_at=retry_at, scheduled_at=at, finished_at=at, attempt=1
        )

    history = [entry(1, "failed", 1), entry(2, "lost", 2), entry(3, "lost", 3, retry_at=4), entry(3, "failed", 3)]
    failures = list(judge.failed_runs({"job": [*history, entry(4, "ok", 4), entry(9, "failed", 5)]}))
    (violation,) = judge.untold_failures(failures, {("job", 1000, 1)}, until=5)
    assert "tick 2000" in violation.detail


def test_an_alert_is_excused_only_if_it_was_erased_soon_and_its_runner_did_not_see_that():
    def is_excused(erased_at, survivors=()):
        return judge.is_orphan_erased("run", 10, [Erasure(0, erased_at)], survivors)

    assert is_excused(15) and not (is_excused(5) or is_excused(40) or is_excused(15, {"run"}))
