import subprocess
import sys
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
import time_machine

import cronkit
from cronkit import App, DamagedRecord, JobStatus, NoStore, NotFound, Status, UsageError
from cronkit.durations import HOUR, MINUTE
from cronkit.policy import events


def job(app, name="billing"):
    return app.status(name).jobs[0]


def test_the_json_form_has_the_promised_keys(app, world):
    world.declare("billing", schedule="0 2 1 1 *")
    world.runner(["billing"])
    world.run("billing")
    status = msgspec.json.decode(msgspec.json.encode(app.status()))
    (billing,), (runner,) = status["jobs"], status["runners"]
    expected = {"name": "billing", "schedule": "0 2 1 1 *", "tz": "UTC", "state": "idle", "skipped": 0, "missed": 0}
    assert billing.items() >= expected.items()
    assert billing["next_run_at"].endswith("-01-01T02:00:00Z")
    last = billing["last_run"]
    assert last.items() >= {"status": "ok", "attempt": 1, "runner": runner["id"], "error": None}.items()
    assert last.keys() >= {"scheduled_at", "started_at", "finished_at", "duration"}
    assert runner.keys() >= {"id", "host", "pid", "started_at", "seen_at"}
    assert "last_success_at" in billing


def test_states_in_order_of_precedence(app, world):
    world.declare("billing")
    assert job(app).state == "inactive"
    world.runner(["billing"])
    assert job(app).state == "idle"
    world.run("billing", "failed", backoff=(HOUR,))
    assert job(app).state == "retrying"
    assert job(app).next_run_at == job(app).last_run.retry_at
    app.abort("billing")
    app.pause("billing")
    assert (job(app).state, job(app).next_run_at) == ("paused", None)
    app.trigger("billing")
    world.start("billing")
    world.progress("billing", 3, 10)
    assert (job(app).state, job(app).running.progress.done) == ("running", 3)
    world.runner(["billing"], ago=11_000)
    assert (job(app).state, app.status().runners) == ("paused", [])
    app.resume("billing")
    assert job(app).state == "inactive"


def test_a_tick_over_a_minute_late_is_overdue_unless_paused_or_dropped(app, world):
    world.declare("late", "paused", "dropped", "rolled back", schedule="@every 1s", ago=2 * MINUTE)
    world.declare("recent", schedule="@every 1s", ago=20_000)
    world.runner(["rolled back", "recent"])
    app.pause("paused")
    world.send("dropped", events.Drop())
    world.send("rolled back", events.Drop())
    status = app.status()
    assert [one.name for one in status.jobs if one.overdue] == ["late", "rolled back"]
    assert not status.ok
    assert app.status("recent").ok


def test_a_dropped_jobs_failure_counts_neither_in_the_check_nor_in_the_survey(app, world):
    world.declare("dropped", "kept")
    world.run("dropped", "failed")
    world.run("kept", "failed")
    world.send("dropped", events.Drop())
    assert app.status("dropped").ok
    survey = app.survey(only="failed")
    assert (survey.counts["failed"], [one.name for one in survey.jobs]) == (1, ["kept"])


def test_a_waiting_trigger_is_not_overdue(app, world):
    world.declare("billing")
    app.trigger("billing", scheduled_at=datetime(2020, 1, 1, tzinfo=UTC), force=True)
    assert (job(app).triggers, job(app).overdue) == (1, False)


def test_only_a_failure_that_ends_the_run_fails_the_check(app, world):
    world.declare("billing")
    world.runner(["billing"])
    world.run("billing", "failed", backoff=(0,))
    assert app.status().ok
    world.attempt("billing", "timed_out", backoff=(0,))
    assert job(app).failed
    assert not app.status().ok


def test_the_local_clock_does_not_matter(redis_server):
    app = App(redis_server.url)
    before = app.now()
    with time_machine.travel(before + timedelta(days=400)):
        task = app.tasks.get(app.tasks.add("remind", delay="1h"))
        assert task.next_run_at - before < timedelta(days=1)
        assert app.status().tasks[0].oldest_due_at is None


def test_a_damaged_record_is_reported_and_harms_nothing_else(app, world):
    world.declare("billing", "broken")
    world.damage("broken")
    status = app.status()
    assert [one.name for one in status.jobs] == ["billing"]
    assert [one.name for one in status.damaged] == ["broken"]
    assert not status.ok
    assert app.pause("billing").changed
    with pytest.raises(DamagedRecord, match="broken"):
        app.pause("broken")


def test_jobs_come_in_pages(app, world):
    names = [f"job {number:04}" for number in range(1200)]
    world.declare(*names)
    assert [one.name for one in app.status().jobs] == names
    first = app.status(limit=600)
    second = app.status(limit=600, cursor=first.cursor)
    assert [one.name for one in first.jobs + second.jobs] == names
    assert (first.total_jobs, second.cursor) == (1200, None)


def test_backlogs_show_the_oldest_due_task_and_a_missing_handler(app, world):
    long_ago = datetime(2020, 1, 1, tzinfo=UTC)
    world.start(app.tasks.add("mail"))
    app.tasks.add_many([{"name": "mail"}, {"name": "mail", "at": long_ago}, {"name": "mail:later", "delay": "1h"}])
    world.runner(handlers=["mail"])
    mail, later = app.status().tasks
    assert (mail.pending, mail.running, mail.oldest_due_at, mail.has_runner) == (2, 1, long_ago, True)
    assert (later.name, later.oldest_due_at, later.has_runner) == ("mail:later", None, False)


def test_history_is_newest_first_and_starts_with_the_open_stretch(app, world):
    world.declare("billing", schedule="@every 1s", ago=10_000)
    world.start("billing", ago=8000)
    world.finish("billing", "failed", error="boom", ago=8000)
    world.send("billing", events.Pause())
    app.resume("billing")
    skipped, failed, missed = app.history("billing")
    assert (skipped.status, skipped.error, failed.error, missed.status) == ("skipped", "paused", "boom", "missed")
    assert skipped.count == job(app).skipped > 1
    assert app.history("billing", limit=1) == [skipped]


def test_an_empty_store_is_named_and_left_empty(app):
    for call in (app.status, app.history, app.trigger, app.abort, app.pause, app.resume):
        with pytest.raises(NoStore, match="--url"):
            call("billing")
    with pytest.raises(NoStore):
        app.status()
    assert (app.tasks.count(), list(app.tasks.list()), app.tasks.get("0" * 24)) == (0, [], None)
    assert (app.tasks.cancel(name="mail"), app.tasks.prune()) == (0, 0)
    assert app.store.read([])[0].created == 0


def test_an_unknown_job_gets_the_nearest_name(app, world):
    world.declare("billing")
    with pytest.raises(NotFound, match="Did you mean 'billing'"):
        app.history("biling")


def test_next_and_check_need_no_store():
    app = App("nowhere://")
    ticks = app.next("0 2 * * *", 2, tz="Europe/Paris", after=datetime(2030, 1, 1, tzinfo=UTC))
    assert [tick.isoformat() for tick in ticks] == ["2030-01-01T01:00:00+00:00", "2030-01-02T01:00:00+00:00"]
    assert app.next("@manual") == []
    with pytest.raises(UsageError, match="no jobs"):
        app.check()
    app.add_job("billing", "@daily", lambda: None)
    assert app.check().jobs[0].next_run_at.hour == 0


def test_declaring_a_job_imports_nothing_heavy():
    code = "import sys, cronkit; cronkit.app.add_job('a', '@every 1m', lambda: 1); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"msgspec", "asyncio", "typer", "cronkit.policy", "cronkit.storage", "cronkit.stores"} & set(modules)


def test_result_types_come_from_the_package(app, world):
    world.declare("report")
    status = app.status()
    assert (type(status), type(status.jobs[0])) == (Status, JobStatus)
    assert [name for name in cronkit.__all__ if not hasattr(cronkit, name)] == []
