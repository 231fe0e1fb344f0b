"""Pause, abort, trigger and edits."""

import pytest

from cronkit.policy.events import Abort, Drop, Pause, Resume, Trigger
from tests.policy.driver import MINUTELY, job, ms


@pytest.mark.parametrize("runners_up", [True, False])
def test_a_pause_skips_ticks_and_a_resume_does_not_catch_up(runners_up):
    j = job(catch_up="all")
    j.send(Pause(), 1)
    for at in (60, 120, 180) if runners_up else ():
        assert j.wake(at) is None
    j.send(Resume(), 200)
    assert j.drain(240) == [240]
    assert [(e.status, e.count, e.error) for e in j.history] == [("skipped", 3, "paused"), ("ok", 1, None)]


def test_a_pause_lets_the_attempt_finish_and_holds_its_retry():
    j = job(backoff=[1], overlap="replace")
    j.wake(60)
    j.send(Pause(), 61)
    j.renew(120)
    j.finish(121, "failed")
    assert (j.due, j.wake(180)) == (180, None)
    j.send(Resume(), 190)
    assert j.drain(190) == [60]


@pytest.mark.parametrize("event", [Resume(), Abort("stop")])
def test_steering_that_does_not_apply_changes_nothing(event):
    assert job().send(event, 100) is None


def test_an_abort_keeps_the_lock_and_forbids_a_retry():
    j = job(backoff=[1])
    j.wake(60)
    j.send(Abort("first"), 61)
    j.send(Abort("second"), 61)
    assert (j.record.holder, j.record.run.abort) == ("a", "first")
    j.finish(62, "failed")
    assert j.due == 120


def test_an_abort_ends_a_run_that_waits_to_retry():
    j = job(backoff=[30])
    j.run(60, "failed")
    j.send(Abort("stop"), 61)
    assert (j.record.last.status, j.record.last.error, j.due) == ("aborted", "stop", 120)


def test_a_trigger_waits_for_the_run_in_progress_and_is_not_doubled():
    j = job()
    j.wake(60)
    j.send(Trigger(ms(61)), 61)
    j.send(Trigger(ms(61)), 61)
    assert j.wake(62, "b") is None
    j.finish(63)
    assert (j.drain(63), j.due) == ([61], 120)


def test_a_trigger_runs_and_retries_while_paused():
    j = job(backoff=[1])
    j.send(Pause(), 1)
    j.send(Trigger(ms(2)), 2)
    assert (j.run(2, "failed"), j.run(3), j.record.paused) == (2, 2, True)


def test_a_job_that_is_always_behind_gets_to_its_trigger():
    j = job(overlap="queue")
    j.wake(60)
    j.send(Trigger(ms(61)), 61)
    j.finish(130)
    assert j.drain(130) == [61, 120]


@pytest.mark.parametrize(("tick", "last_success"), [(-600, 60), (6000, 60), (70, 70), (70.5, 70.5)])
def test_last_success_ignores_backfills_and_rehearsals_but_not_clock_slack(tick, last_success):
    j = job()
    j.run(60)
    j.send(Trigger(ms(tick)), 70)
    assert (j.run(70), j.record.last_success, j.due) == (tick, ms(last_success), 120)


def test_a_new_job_has_no_past():
    assert job(at=601, catch_up="all").due == 660


def test_an_edit_keeps_a_due_tick_and_ignores_the_new_schedules_past():
    j = job(catch_up="all")
    j.declare(75, "@every 10s", catch_up="all")
    assert (j.drain(75), j.due) == ([60], 80)


def test_an_edit_keeps_a_tick_that_waits_for_its_jitter():
    j = job(jitter=30_000)
    j.declare(60, "@daily")
    assert j.drain(60) == [60]


def test_an_edit_keeps_a_tick_that_came_after_the_holder_crashed():
    j = job(lease=100_000)
    j.wake(60)
    j.declare(125, "@daily")
    assert (j.drain(160), j.statuses) == ([120], ["lost", "ok"])


@pytest.mark.parametrize(("schedule", "due"), [("@every 30s", 90), ("@between 1s 2s", 60.001)])
def test_an_edit_by_a_slower_clock_does_not_repeat_a_tick(schedule, due):
    j = job()
    j.run(60)
    j.declare(59.5, schedule)
    assert j.due == due


def test_a_change_of_zone_is_an_edit_and_a_change_of_options_is_not():
    j = job("0 2 * * *")
    assert j.declare(10, "0 2 * * *") is None
    j.declare(10, "0 2 * * *", tz="Europe/Paris")
    j.declare(4000, "0 2 * * *", tz="Europe/Paris", overlap="queue")
    assert (j.record.next_tick, j.record.plan.overlap) == (ms(3600), "queue")


def test_a_drop_dates_from_the_first_and_a_rollback_undoes_it():
    j = job()
    j.send(Drop(), 1)
    j.send(Drop(), 2)
    assert j.record.dropped == ms(1)
    j.declare(3, MINUTELY)
    assert j.record.dropped is None
