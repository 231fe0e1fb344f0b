"""What fails `status --check`, and what does not."""

from datetime import UTC, date, datetime, timedelta

import pytest

from cronkit import App, UsageError
from cronkit.durations import HOUR, MINUTE
from cronkit.policy import events
from cronkit.policy.records import Plan
from tests.client.world import SELDOM, World


@pytest.fixture
def app():
    return App("memory://")


@pytest.fixture
def world(app):
    return World(app)


def problems(app):
    status = app.status()
    found = {one.name: one.problems for one in (*status.jobs, *status.tasks) if one.problems}
    assert status.ok == (not found)
    return found


def test_a_job_fails_the_check_a_minute_after_its_last_runner(app, world):
    world.declare("nightly", "paused", "dropped")
    app.pause("paused")
    world.send("dropped", events.Drop())
    assert problems(app) == {"nightly": ["no_runner"]}
    for has_exited in (False, True):
        world.runner(["nightly"], ago=50_000, has_exited=has_exited)
        assert (problems(app), app.status().runners) == ({}, [])
        world.runner(["nightly"], ago=61_000, has_exited=has_exited)
        assert problems(app) == {"nightly": ["no_runner"]}


def test_an_hours_pause_is_no_problem_during_it_or_after_it(app, world):
    world.declare("idle", "retrying", schedule="* * * * *", ago=2 * HOUR)
    world.runner(["idle", "retrying"])
    world.start("retrying", ago=HOUR), world.finish("retrying", "failed", ago=HOUR, backoff=(1000,))
    for name in ("idle", "retrying"):
        world.send(name, events.Pause(), ago=HOUR)
    assert problems(app) == {}
    app.resume("idle"), app.resume("retrying")
    assert problems(app) == {}


def test_a_stuck_job_or_task_fails_it_until_the_attempt_ends(app, world):
    world.declare("job")
    world.runner(["job"], ["mail"])
    task = app.tasks.add("mail")
    world.hang("job"), world.hang(task)
    assert problems(app) == {"job": ["stuck"], "mail": ["stuck"]}
    assert app.status().jobs[0].stuck and app.tasks.get(task).running.stuck
    world.finish("job"), world.finish(task)
    assert problems(app) == {}


def test_a_one_off_task_fails_it_for_an_hour(app, world):
    world.runner([], ["mail"])
    old, *new = app.tasks.add_many([{"name": "mail", "at": datetime(2020, 1, 1, tzinfo=UTC)}] * 4)
    world.start(old, ago=61 * MINUTE), world.finish(old, "failed", ago=61 * MINUTE)
    assert problems(app) == {}
    for task in new:
        world.attempt(task, "failed")
    assert (problems(app), app.status().tasks[0].failed) == ({"mail": ["failed"]}, 4)
    for task in new:
        app.tasks.retry(task)
    assert problems(app) == {}


@pytest.mark.parametrize("mend", ["succeed", "cancel"])
def test_a_recurring_task_fails_it_while_its_failure_stands(app, world, mend):
    world.runner([], ["mail"])
    task = app.tasks.add("mail", cron=SELDOM)
    world.send(task, events.Trigger(world.now()))
    world.attempt(task, "failed")
    assert (problems(app), app.status().tasks[0].failing) == ({"mail": ["failed"]}, 1)
    assert app.tasks.get(task).failing
    if mend == "cancel":
        app.tasks.cancel(task)
    else:
        app.tasks.retry(task), world.attempt(task)
    assert problems(app) == {}


def test_a_task_fails_it_when_it_has_been_due_for_a_minute_with_no_runner(app, world):
    app.tasks.add("fresh"), app.tasks.add("later", delay="1h")
    for name in ("abandoned", "queued", "restarting"):
        app.tasks.add(name, at=app.now() - timedelta(seconds=61))
    world.runner([], ["queued"])
    world.runner([], ["restarting"], ago=5000, id="gone", has_exited=True)
    assert problems(app) == {"abandoned": ["no_runner"]}


def test_a_run_whose_runner_is_silent_says_so_though_another_is_live(app, world):
    world.declare("job")
    world.runner(["job"], id="survivor")
    world.runner(["job"], ago=11_000)
    app.trigger("job"), world.start("job")
    (job,) = app.status().jobs
    assert (job.state, job.running.silent, job.has_runner) == ("silent", True, True)


def test_a_job_that_is_held_after_a_loss_of_data_gives_its_true_next_run(app, world):
    world.declare("job")
    world.send("job", events.Restore(world.stored("job").record, "another"))
    app.trigger("job")
    (job,) = app.status().jobs
    assert job.next_run_at == job.held_until > app.now() + timedelta(minutes=4)


@pytest.fixture
def billing(app, world):
    world.declare("billing", schedule="0 2 * * *", tz="Europe/Paris")
    return lambda when, **options: app.trigger("billing", scheduled_at=when, **options).scheduled_at


def test_a_date_means_its_only_tick(billing):
    assert billing(date(2026, 1, 4)) == billing(tick := datetime(2026, 1, 4, 1, tzinfo=UTC)) == tick


def test_any_other_time_is_refused_with_the_nearest_ticks_unless_forced(app, billing):
    midnight = datetime(2026, 1, 4, tzinfo=UTC)
    with pytest.raises(UsageError, match=r"2026-01-03T02:00:00\+01:00 and 2026-01-04T02:00:00\+01:00.*--force"):
        billing(midnight)
    for to_come in (date(2999, 1, 4), datetime(2999, 1, 4, 1, tzinfo=UTC)):
        with pytest.raises(UsageError, match="not come yet"):
            billing(to_come)
    assert app.status().jobs[0].triggers == 0
    assert billing(midnight, force=True) == midnight


def test_a_date_with_no_tick_or_several_is_refused(app, world):
    for name, schedule in [("more than one", "@hourly"), ("no", "0 9 * * MON")]:
        world.declare(name, schedule=schedule)
        with pytest.raises(UsageError, match=f"has {name} tick"):
            app.trigger(name, scheduled_at=date(2026, 1, 4))


def test_a_job_with_no_fixed_ticks_takes_any_time(app, world):
    world.declare("manual", schedule="@manual")
    assert app.trigger("manual", scheduled_at=date(2999, 1, 4)).scheduled_at == datetime(2999, 1, 4, tzinfo=UTC)


def test_a_tick_of_an_earlier_schedule_can_be_rerun_and_makes_its_date_ambiguous(app, world):
    world.declare("job", schedule="0 2 * * *", ago=72 * HOUR)
    world.start("job", ago=48 * HOUR), world.finish("job", "failed", ago=48 * HOUR)
    tick = app.status().jobs[0].failure.scheduled_at
    world.send("job", events.Declare(Plan("0 3 * * *"), "app"))
    assert app.trigger("job", scheduled_at=tick).scheduled_at == tick
    with pytest.raises(UsageError, match="more than one"):
        app.trigger("job", scheduled_at=tick.date())
