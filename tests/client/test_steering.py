from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from cronkit import CronkitError, UsageError
from cronkit.client.jobs import steering
from cronkit.durations import HOUR
from cronkit.storage.rows import change
from tests.support import wait_until

TICK = datetime(2024, 5, 1, 2, tzinfo=UTC)


@pytest.fixture(autouse=True)
def billing(world):
    world.declare("billing")
    world.runner(["billing"])


def test_pause_and_resume_say_whether_they_changed_anything(app):
    steered = [app.pause("billing"), app.pause("billing"), app.resume("billing"), app.resume("billing")]
    assert [one.changed for one in steered] == [True, False, True, False]
    assert [one.job.state for one in steered] == ["paused", "paused", "idle", "idle"]


def test_abort_reaches_a_running_attempt_or_ends_a_waiting_run(app, world):
    assert not app.abort("billing").changed
    world.run("billing", "failed", backoff=(HOUR,))
    assert app.abort("billing").job.last_run.status == "aborted"
    app.trigger("billing")
    world.start("billing")
    assert app.abort("billing", "wrong prices").job.running.aborting == "wrong prices"


def test_a_plain_trigger_never_falls_on_a_whole_second(app, monkeypatch):
    monkeypatch.setattr(steering, "read_job", lambda store, job: (5000, None))
    assert app.trigger("billing").scheduled_at.timestamp() == 5.001


def test_a_naive_time_is_refused(app):
    with pytest.raises(UsageError, match="naive"):
        app.trigger("billing", scheduled_at=datetime(2024, 5, 1))


def test_a_full_queue_of_triggers_is_an_error(app, world):
    stored = world.stored("billing")
    world.put(change(stored.row.key, None, replace(stored.record, triggers=tuple(range(1000)))).stored.row)
    with pytest.raises(CronkitError, match="1,000 triggered runs"):
        app.trigger("billing")


def test_waiting_gives_the_last_attempt_of_its_own_run(app, world):
    app.trigger("billing", scheduled_at=TICK, force=True)
    world.start("billing")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(app.trigger, "billing", wait=True, scheduled_at=TICK, force=True)
        wait_until(lambda: world.stored("billing").record.triggers)
        world.finish("billing", "ok")
        world.attempt("billing", "failed", error="first", backoff=(0,))
        world.attempt("billing", "failed", error="second", backoff=(0,))
        world.run("billing", "ok")
    result = waiting.result().result
    assert (result.error, result.attempt, result.scheduled_at) == ("second", 2, TICK)


def test_waiting_ends_when_no_runner_declares_the_job(app, world, monkeypatch):
    monkeypatch.setattr(steering, "LONGEST_WAIT_FOR_RUNNER", 30)
    world.runner(["another"])
    with pytest.raises(CronkitError, match="no live runner"):
        app.trigger("billing", wait=True)
    assert app.status("billing").jobs[0].triggers == 1
