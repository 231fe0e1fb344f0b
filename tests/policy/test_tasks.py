"""One-off and recurring tasks."""

import pytest

from cronkit.policy.events import Cancel, HandBack, Replace, Retry
from tests.policy.driver import MINUTELY, task, task_record

NEW = b'{"n":2}'


@pytest.mark.parametrize(
    ("status", "end"),
    [("ok", "ok"), ("failed", "failed"), ("lost", "failed"), ("interrupted", "failed"), ("aborted", "cancelled")],
)
def test_a_one_off_runs_once_and_ends(status, end):
    t = task(10)
    assert (t.record.task_status, t.wake(9), t.wake(10), t.record.task_status) == ("pending", None, 10, "running")
    t.finish(11, status)
    assert (t.record.task_status, t.due, t.wake(99)) == (end, None, None)


def test_attempts_are_kept_with_their_result_or_error():
    t = task(backoff=[1])
    t.wake(0)
    t.finish(0, "failed", error="boom")
    assert t.record.task_status == "pending"
    t.wake(1)
    t.finish(1, result=b"42")
    assert [(e.error, e.result) for e in t.record.task.attempts] == [("boom", None), (None, b"42")]
    assert (t.history, t.record.last.result) == ([], None)


def test_a_one_off_expires():
    t = task(expires=5000)
    assert (t.wake(6), t.record.task_status, t.due) == (None, "expired", None)


def test_a_recurring_task_outlives_failures_and_keeps_ten_entries():
    t = task(0, MINUTELY)
    for minute in range(1, 13):
        t.run(minute * 60, "failed")
    assert (t.record.task_status, t.due, len(t.record.task.attempts)) == ("pending", 780, 10)


@pytest.mark.parametrize("schedule", [None, MINUTELY])
@pytest.mark.parametrize("tried", [False, True])
def test_cancel_ends_a_waiting_task(schedule, tried):
    t = task(0, schedule, backoff=[5])
    if tried:
        t.run(60, "failed")
    t.send(Cancel("closed"), 61)
    assert (t.record.task_status, t.record.task.cancel_reason, t.due) == ("cancelled", "closed", None)


@pytest.mark.parametrize(("status", "end"), [("aborted", "cancelled"), ("failed", "cancelled"), ("ok", "ok")])
def test_cancel_aborts_a_running_task(status, end):
    t = task(backoff=[1])
    t.wake(0)
    t.send(Cancel("closed"), 1)
    assert (t.record.task_status, t.record.run.abort) == ("running", "closed")
    t.finish(2, status)
    assert t.record.task_status == end


@pytest.mark.parametrize("event", [Cancel("late"), Retry(), Replace(task_record(5))])
def test_a_task_that_succeeded_is_left_alone(event):
    t = task()
    t.run(0)
    assert t.send(event, 1) is None


@pytest.mark.parametrize("end", ["failed", "expired", "cancelled"])
def test_retry_runs_an_ended_task_now_with_its_own_tick(end):
    t = task(10, expires=1000)
    if end == "cancelled":
        t.send(Cancel("closed"), 1)
    t.run(10 if end == "failed" else 20, "failed")
    assert t.record.task_status == end
    t.send(Retry(), 30)
    assert (t.drain(30), t.record.task_status) == ([10], "ok")


def test_retry_cuts_a_backoff_short_but_does_not_hurry_an_untried_task():
    t = task(10, backoff=[500])
    assert t.send(Retry(), 1) is None
    t.run(10, "failed")
    t.send(Retry(), 11)
    assert t.due == 11


def test_retry_reruns_a_recurring_tasks_failed_tick_or_revives_it():
    t = task(0, MINUTELY)
    t.run(60, "failed")
    t.send(Retry(), 61)
    assert t.drain(61) == [60]
    t.send(Cancel("closed"), 62)
    t.send(Retry(), 500)
    assert (t.record.task_status, t.due) == ("pending", 540)


@pytest.mark.parametrize(("keep", "args", "due"), [(False, NEW, 50), (True, b"{}", 10)])
def test_replace_or_keep(keep, args, due):
    t = task(10)
    t.send(Replace(task_record(50, args=NEW), keep), 1)
    assert (t.record.task.args, t.due) == (args, due)


@pytest.mark.parametrize("status", ["ok", "failed", "lost"])
def test_a_running_attempt_finishes_before_its_replacement(status):
    t = task(backoff=[1])
    t.wake(0)
    t.send(Replace(task_record(2, args=NEW)), 1)
    assert (t.wake(3, "b"), t.record.run.abort) == (None, None)
    t.finish(4, status)
    assert (t.record.task_status, t.drain(9), t.record.task_status) == ("pending", [2], "ok")


def test_an_unchanged_recurring_task_keeps_its_place():
    assert task(0, MINUTELY).send(Replace(task_record(70, MINUTELY)), 70) is None


def test_adding_over_a_task_that_is_being_cancelled_revives_it_without_repeating_its_tick():
    t = task(0, MINUTELY)
    t.wake(60)
    t.send(Cancel("closed"), 60)
    t.send(Replace(task_record(59.5, MINUTELY), keep=True), 59.5)
    t.finish(59.9, "aborted")
    assert (t.record.task_status, t.due) == ("pending", 120)


def test_a_replacement_that_never_ran_is_not_ok():
    t = task()
    t.wake(0)
    t.send(Replace(task_record(0, args=NEW)), 1)
    t.finish(2)
    t.wake(2)
    t.send(HandBack(t.record.fence), 2)
    t.send(Cancel("closed"), 3)
    assert t.record.task_status == "cancelled"


def test_a_late_success_turns_failed_into_ok():
    t = task(lease=30_000)
    t.wake(0)
    t.wake(30, "b")
    assert t.record.task_status == "failed"
    t.finish(1, sent=31)
    assert t.record.task_status == "ok"


@pytest.mark.parametrize(("retried", "status"), [(False, "expired"), (True, "pending")])
def test_a_late_success_says_nothing_about_a_replacement(retried, status):
    t = task(backoff=[100], lease=30_000)
    t.wake(0)
    t.wake(30, "b")
    t.send(Replace(task_record(31, expires=1000)), 31)
    t.wake(40)
    if retried:
        t.send(Retry(), 40)
    t.finish(1, sent=41)
    assert t.record.task_status == status


def test_a_late_success_does_not_wake_a_cancelled_task():
    t = task(0, "@between 1s 2s")
    t.wake(0)
    t.send(Cancel("closed"), 1)
    t.wake(10, "b")
    t.finish(1, sent=11)
    assert (t.record.task_status, t.due) == ("cancelled", None)
