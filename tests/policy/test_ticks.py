"""Which ticks run: overlap, catch-up, expiry, jitter and the schedules that have no clock."""

import pytest

from cronkit.policy.events import Pause, Resume, Trigger
from cronkit.policy.timing import next_tick_time
from tests.policy.driver import job, ms, seconds

BETWEEN = "@between 3s 8s"


def test_a_tick_starts_once_and_never_early():
    j = job()
    assert (j.due, j.wake(59.999), j.wake(60), j.wake(60, "b")) == (60, None, 60, None)
    j.finish(61)
    assert (j.wake(60.5, "b"), j.due, j.record.last_success) == (None, 120, ms(60))


def test_the_zone_sets_the_tick():
    assert job("0 2 * * *", tz="Europe/Paris").due == 3600


def test_skip_counts_ticks_during_a_run_as_one_stretch():
    j = job()
    j.wake(60)
    j.renew(120)
    j.finish(250)
    assert [(e.status, e.count, e.error) for e in j.history] == [("skipped", 3, "overlap"), ("ok", 1, None)]
    assert (j.record.skipped, j.due) == (3, 300)


def test_queue_keeps_only_the_newest():
    j = job(overlap="queue")
    j.wake(60)
    j.renew(120)
    j.finish(250)
    assert (j.drain(250), j.not_run) == ([240], [("skipped", 2, 180)])


def test_a_retry_does_not_turn_the_queued_tick_into_a_backlog():
    j = job(overlap="queue", catch_up="all", backoff=[1])
    j.wake(60)
    j.finish(121, "failed")
    j.wake(122)
    j.finish(181)
    assert (j.drain(181), j.not_run) == ([180], [("skipped", 1, 120)])


def test_replace_aborts_and_starts_only_once_the_code_has_stopped():
    j = job(overlap="replace", backoff=[1])
    j.wake(60)
    j.renew(120)
    assert "replaced" in j.record.run.abort
    assert j.wake(121, "b") is None
    j.finish(122, "failed")
    assert j.wake(122) == 120


def test_replace_ends_a_run_that_waits_to_retry():
    j = job(overlap="replace", backoff=[500])
    j.run(60, "failed")
    assert (j.wake(120), j.statuses) == (120, ["failed", "aborted"])


@pytest.mark.parametrize(("catch_up", "aborted"), [("latest", True), ("all", False)])
def test_replace_spares_a_run_only_for_a_backlog_that_must_all_run(catch_up, aborted):
    j = job(overlap="replace", catch_up=catch_up, backoff=[0])
    j.wake(60)
    assert j.wake(130, "b") == 60
    j.renew(180)
    assert bool(j.record.run.abort) == aborted


def test_the_waits_between_attempts_are_part_of_the_run():
    j = job(backoff=[100])
    j.run(60, "failed")
    assert (j.due, j.wake(120), j.not_run, j.due) == (120, None, [("skipped", 1, 120)], 160)


def test_latest_runs_the_newest_after_downtime():
    j = job()
    assert (j.drain(310), j.not_run, j.record.missed) == ([300], [("missed", 4, 240)], 4)


def test_all_runs_each_oldest_first():
    j = job(catch_up="all")
    assert (j.drain(250), j.not_run) == ([60, 120, 180, 240], [])


@pytest.mark.parametrize(("late", "missed"), [(1000, 0), (1001, 1), (50_000, 49_000)])
def test_all_keeps_the_newest_thousand(late, missed):
    j = job(catch_up="all")
    assert j.wake(late * 60) == (missed + 1) * 60
    assert (len(j.record.due_ticks), j.record.missed) == (999, missed)


def test_a_tick_joins_a_backlog():
    j = job(catch_up="all")
    j.wake(130)
    j.finish(190)
    assert (j.drain(190), j.not_run) == ([120, 180], [])


@pytest.mark.parametrize(("at", "ran", "missed"), [(70, [60], 0), (70.001, [], 1), (185, [180], 2)])
def test_expires(at, ran, missed):
    j = job(expires=10_000, catch_up="all")
    assert (j.drain(at), j.record.missed) == (ran, missed)


def test_expires_covers_a_queued_tick_but_not_a_retry():
    j = job(expires=5000, overlap="queue", backoff=[70])
    j.run(60, "failed")
    assert (j.drain(130), j.not_run) == ([60], [("missed", 1, 120)])


def test_jitter_delays_the_start_and_leaves_the_tick():
    j = job(jitter=30_000, expires=1)
    due = j.due
    assert due == job(jitter=30_000).due
    assert (j.wake(due - 0.001), j.wake(due)) == (None, 60)


@pytest.mark.parametrize(("jitter", "bound"), [(30_000, 30), (3_600_000, 60)])
def test_jitter_spreads_jobs_and_stays_under_the_interval(jitter, bound):
    offsets = [job(name=str(number), jitter=jitter).due - 60 for number in range(100)]
    assert 0 <= min(offsets) < bound * 0.1
    assert bound * 0.9 < max(offsets) < bound


def test_catching_up_leaves_a_tick_whose_jitter_has_not_passed():
    j = job(jitter=30_000)
    assert (j.drain(180), j.record.next_tick) == ([120], ms(180))


def test_between_starts_at_once_and_pauses_after_each_run():
    j, pauses = job(BETWEEN), set()
    assert j.due == 0
    for _ in range(30):
        start = j.due
        assert j.wake(start) == start
        j.finish(start + 20)
        pauses.add(j.due - start - 20)
    assert len(pauses) > 20
    assert all(3 <= pause <= 8 for pause in pauses)
    assert not j.not_run


def test_between_has_no_tick_during_a_triggered_run():
    j = job("@between 5s 5s", backoff=[100])
    j.run(0)
    j.send(Trigger(ms(1)), 1)
    j.wake(1)
    assert next_tick_time(j.record) is None
    j.finish(2, "failed")
    assert (j.due, j.drain(102), j.due) == (102, [1], 107)


def test_between_never_reuses_a_tick():
    j = job(BETWEEN)
    j.send(Pause(), 0)
    j.send(Resume(), 0)
    assert (j.not_run, j.due) == ([("skipped", 1, 0)], 0.001)


def test_between_goes_on_after_an_expired_tick():
    j = job(BETWEEN, expires=1000)
    assert j.wake(100) is None
    assert 103 <= j.due <= 108


def test_manual_runs_only_when_triggered():
    j = job("@manual")
    assert j.due is None
    j.send(Trigger(ms(5)), 5)
    assert (j.drain(5), j.due, seconds(j.record.last.tick), j.record.last.manual) == ([5], None, 5, True)
