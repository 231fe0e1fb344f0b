"""Retries, leases, and results that come late."""

import pytest

from cronkit.policy.events import Abort, HandBack, Renew
from cronkit.policy.leases import lease_length
from cronkit.policy.records import Plan
from tests.policy.driver import job, ms

HOURLY = "@every 1h"


@pytest.mark.parametrize("status", ["failed", "timed_out", "lost"])
def test_backoff_gives_each_delay_then_the_run_fails(status):
    j = job(HOURLY, backoff=[1, 4, 8])
    for at in (3600, 3601, 3605, 3613):
        assert (j.due, j.wake(at - 0.001), j.run(at, status)) == (at, None, 3600)
    assert [(e.attempt, e.ended_run_in_failure) for e in j.history] == [(1, False), (2, False), (3, False), (4, True)]
    assert (j.due, j.record.last_success) == (7200, None)


@pytest.mark.parametrize("status", ["failed", "timed_out", "lost", "interrupted"])
def test_without_backoff_nothing_is_retried(status):
    j = job()
    j.run(60, status)
    assert (j.due, j.record.last.ended_run_in_failure) == (120, True)


@pytest.mark.parametrize(("fields", "due"), [({"delay": 7000}, 67), ({"delay": 0}, 60), ({"backoff": None}, 120)])
def test_the_failure_may_set_the_delay_or_end_the_run(fields, due):
    j = job(backoff=[1])
    j.wake(60)
    j.finish(60, "failed", **fields)
    assert j.due == due


def test_aborted_is_neither_retried_nor_a_failure():
    j = job(backoff=[1])
    j.run(60, "aborted")
    assert (j.due, j.record.last.ended_run_in_failure) == (120, False)


def test_interrupted_moves_on_at_once_and_costs_no_retry():
    j = job(backoff=[5])
    j.run(60, "interrupted")
    assert j.wake(60, "b") == 60
    j.finish(61, "failed")
    assert (j.due, j.record.run.attempt) == (66, 3)


@pytest.mark.parametrize(
    ("schedule", "lease"),
    [("@every 1s", 10), ("* * * * *", 45), ("*/5 * * * *", 225), ("@daily", 300), ("@manual", 300), (None, 45)],
)
def test_default_lease(schedule, lease):
    assert lease_length(Plan(schedule), None) == lease * 1000


def test_a_lease_is_renewed_and_never_shortened():
    j = job(lease=20_000)
    j.wake(60)
    assert j.due == 80
    j.send(Renew(j.record.fence, (1, 4)), 70)
    assert j.record.run.progress == (1, 4)
    j.renew(69.5)
    j.send(Abort("stop"), 71)
    j.declare(71, "@every 1s")
    assert (j.due, j.wake(89.999, "b"), j.record.holder) == (90, None, "a")


def test_a_lease_that_ends_is_a_lost_attempt_and_is_retried():
    j = job(backoff=[2], lease=10_000)
    j.wake(60)
    first = j.record.fence
    assert (j.wake(70, "b"), j.record.last.status, j.record.last.runner, j.wake(72, "b")) == (None, "lost", "a", 60)
    assert j.record.fence > first
    assert j.send(Renew(first), 73) is None
    assert j.send(HandBack(first), 73) is None


def test_ticks_after_the_last_renewal_follow_catch_up():
    j = job(catch_up="all")
    j.wake(60)
    j.renew(120)
    assert (j.drain(250), j.not_run) == ([180, 240], [("skipped", 1, 120)])


def test_fences_rise_within_a_millisecond_and_across_a_lost_store():
    j = job(backoff=[0])
    j.run(60, "failed")
    j.run(60)
    recreated = job(at=61)
    recreated.run(120)
    assert j.history[0].fence < j.history[1].fence < recreated.record.fence


def test_a_hand_back_costs_nothing():
    j = job(backoff=[1])
    for attempt, at in ((1, 60), (2, 61)):
        j.wake(at)
        j.send(HandBack(j.record.fence), at)
        assert (j.wake(at, "b"), j.record.run.attempt, j.record.run.retries_used) == (60, attempt, attempt - 1)
        j.finish(at, "failed")
    assert j.statuses == ["failed", "failed"]


def test_a_hand_back_does_not_undo_an_abort():
    j = job()
    j.wake(60)
    j.send(Abort("stop"), 60)
    j.send(HandBack(j.record.fence), 60)
    assert (j.statuses, j.due) == (["aborted"], 120)


def test_a_result_stored_after_an_outage_does_not_skip_later_ticks():
    j = job()
    j.wake(60)
    j.finish(61, sent=130)
    assert j.finish(61, sent=131) is None
    assert (j.drain(131), j.statuses) == ([120], ["ok", "ok"])


@pytest.fixture
def reaped():
    j = job(backoff=[5], lease=10_000)
    j.wake(60)
    j.wake(70, "b")
    return j


def test_a_late_success_stands_and_calls_off_the_retry(reaped):
    reaped.finish(61, sent=71)
    assert (reaped.record.last.status, reaped.record.last_success, reaped.due) == ("ok", ms(60), 120)
    assert reaped.finish(61, sent=72) is None


def test_a_late_failure_is_kept_but_not_announced_again(reaped):
    reaped.finish(61, "failed", sent=71)
    assert ([e.status for e in reaped.history], reaped.statuses, reaped.due) == (["lost", "failed"], ["lost"], 75)


def test_a_late_success_leaves_a_newer_attempt_its_lock(reaped):
    fence = reaped.record.fence
    reaped.wake(75, "b")
    reaped.finish(61, fence=fence, sent=76)
    assert (reaped.record.holder, reaped.record.last_success) == ("b", ms(60))
