"""When a run is stuck, when a failure stands, and who is told."""

import pytest

from cronkit.durations import HOUR, MINUTE, SECOND
from cronkit.policy import events
from cronkit.policy.alerts import next_post
from cronkit.policy.leases import lease_length, renewal_interval, stop_margin
from cronkit.policy.records import Plan
from cronkit.policy.status import is_stuck, late_by
from tests.policy.driver import job, ms, seconds, task


def first_stuck(j, start, until, step=1, **renewal):
    """How long the attempt that starts then has lasted when it is first stuck."""
    j.wake(start)
    for at in range(start, until, step):
        j.renew(at, **renewal)
        if is_stuck(j.record):
            return at - start
    return None


@pytest.mark.parametrize(
    ("schedule", "options", "start", "lasted"),
    [
        ("@every 2s", {}, 2, 60),
        ("*/5 * * * *", {}, 300, 300),
        ("*/5 * * * *", {"overlap": "queue"}, 300, 600),
        ("@daily", {}, 86_400, 3600),
    ],
)
def test_a_run_is_stuck_after_a_minute_that_cost_a_tick_or_after_an_hour(schedule, options, start, lasted):
    j = job(schedule, **options)
    assert first_stuck(j, start, start + 4000, step=2) == lasted
    j.renew(start + lasted + 5)
    assert [(alert.event, alert.lasted) for alert in j.alerts] == [("stuck", lasted * SECOND)]
    j.finish(start + lasted + 6)
    assert not is_stuck(j.record)


def test_warn_after_alone_decides_and_tells_once_for_a_run():
    j = job("@daily", backoff=[1000])
    assert first_stuck(j, 86_400, 86_500, warn_after=5 * SECOND) == 5
    j.finish(86_410, "failed")
    assert not is_stuck(j.record)
    assert first_stuck(j, 87_410, 87_500, warn_after=5 * SECOND) == 5
    assert [alert.event for alert in j.alerts] == ["stuck"]
    assert first_stuck(job("@every 2s"), 2, 900, warn_after=HOUR) is None


def test_a_job_that_always_outlasts_its_interval_is_stuck_only_at_three_times_its_recent_best():
    j = job()
    j.wake(60)
    j.finish(160, started=60)
    assert first_stuck(j, 180, 900) == 300
    j.finish(480, "aborted")
    for minute in range(9, 29):
        j.run(minute * 60)
    assert j.record.good_times == ()
    assert first_stuck(j, 29 * 60, 3000) == 60


def test_ticks_that_a_pause_skips_are_not_the_runs_fault_and_a_held_retry_is_not_late():
    j = job(backoff=[5])
    j.wake(60)
    j.send(events.Pause(), 61)
    assert first_stuck(j, 62, 900) is None
    j.finish(900, "failed")
    j.send(events.Resume(), 5000)
    assert late_by(j.record, ms(5000)) == 0


def rerun(j, tick, at, status):
    j.send(events.Trigger(ms(tick)), at)
    assert j.run(at, status) == tick


def told(j):
    return [(alert.event, alert.failures) for alert in j.alerts]


def test_a_failed_tick_stands_until_it_or_a_later_one_succeeds():
    j = job("@hourly")
    j.run(3600, "failed")
    j.run(7200, "failed")
    rerun(j, 3600, 7300, "ok")
    assert seconds(j.record.failure.tick) == 7200
    rerun(j, 7200, 7400, "ok")
    assert j.record.failure is None
    assert told(j) == [("failure", 1), ("failure", 2), ("recovery", 2)]


def test_neither_an_abort_nor_a_retry_to_come_hides_a_failure_and_runs_are_counted_not_attempts():
    j = job(backoff=[1])
    j.run(60, "failed"), j.run(61, "failed")
    j.run(120, "aborted")
    j.run(180, "failed")
    assert seconds(j.record.failure.tick) == 60
    j.run(181, "timed_out")
    j.run(240)
    j.run(300)
    assert told(j) == [("failure", 1), ("failure", 2), ("recovery", 2)]


def test_a_failure_that_was_forced_for_the_future_ends_with_the_next_good_tick():
    j = job()
    rerun(j, 10**8, 10, "failed")
    j.run(60)
    assert j.record.failure is None


def test_a_lost_run_is_a_failure_and_its_late_success_a_recovery():
    t = task()
    t.wake(0)
    fence = t.record.fence
    t.wake(45, "b")
    t.finish(1, fence=fence, sent=50)
    assert (told(t), t.record.task.end) == ([("failure", 1), ("recovery", 1)], "ok")


def posted(happenings):
    last, found = None, []
    for at, event in happenings:
        if post := next_post(last, event, at):
            last = post
            found.append(event)
    return found


def test_a_job_that_keeps_failing_is_posted_once_an_hour():
    failures = [(minute * MINUTE, "failure") for minute in range(180)]
    assert posted([*failures, (3 * HOUR, "recovery")]) == ["failure"] * 3 + ["recovery"]


def test_a_job_that_fails_and_recovers_by_turns_falls_quiet_on_a_failure():
    found = posted((second * SECOND, ("failure", "recovery")[second % 2]) for second in range(3000))
    assert (len(found), found[-1]) == (7, "failure")
    assert posted(enumerate(["failure", "recovery"] * 3 + ["stuck"]))[-1] == "stuck"


@pytest.mark.parametrize("schedule", [None, "* * * * *", "@hourly", "@manual"])
def test_the_default_lease_outlasts_an_outage_of_twenty_seconds_whenever_it_begins(schedule):
    lease = lease_length(Plan(schedule), None)
    time_to_reconnect = 3 * SECOND
    assert lease - renewal_interval(lease) - 2 * stop_margin(lease) > 20 * SECOND + time_to_reconnect
