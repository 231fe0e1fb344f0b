"""Unlucky moments and odd code, none of which may leave a job stuck or stop the runner."""

import asyncio
import threading
import time

import pytest

from cronkit import App
from cronkit.policy.events import Wake
from cronkit.runner.inbox import Inbox
from cronkit.runner.processes.handle import Worker, WorkerExited
from cronkit.storage.access import apply
from tests.embedded.tools import wait_for_attempts
from tests.support import wait_until


class ApiError(Exception):
    """Like those of many API clients, it looks up what it lacks in its payload."""

    def __getattr__(self, name):
        return {"code": 402}[name]


def nothing():
    pass


def stored(app, count=1):
    wait_until(lambda: len(app._embedded.lifecycle.coordinator.cache.records) >= count, 30)


def slow_down(monkeypatch, store, seconds):
    swap = store.swap
    monkeypatch.setattr(store, "swap", lambda *args, **options: (time.sleep(seconds), swap(*args, **options))[1])


@pytest.mark.parametrize("error", [lambda: ApiError("declined"), lambda: SyntaxError("declined", ("file", 1, 1, 7))])
def test_an_error_whose_traceback_cannot_be_formatted_still_ends_the_attempt(app, error):
    def charge():
        raise error()

    app.add_job("charge", "@manual", charge)

    app.start()
    stored(app)
    app.trigger("charge")
    (attempt,) = wait_for_attempts(app, "charge")
    assert attempt.status == "failed"
    assert "declined" in attempt.error


def test_an_async_attempt_that_is_cancelled_before_its_first_step_ends(app):
    async def tidy():
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()

    app.add_job("tidy", "@manual", tidy)

    async def victim():
        pass

    app.add_job("victim", "@manual", victim)

    app.run_due()
    app.trigger("tidy")
    app.trigger("victim")
    app.start()
    assert wait_for_attempts(app, "victim")[0].status == "failed"


def test_an_isolated_job_that_can_no_longer_be_sent_stops_no_other(app, caplog):
    app.add_job("isolated", "@manual", nothing, isolate=True)
    app.add_job("plain", "@manual", nothing)
    app.start()
    stored(app, 2)

    @app.around
    def local(ctx):
        yield

    app.trigger("isolated")
    wait_until(lambda: "could not be started" in caplog.text or "unexpected" in caplog.text)
    app.trigger("plain")
    assert wait_for_attempts(app, "plain")[0].status == "ok"
    assert "top level of a module" in caplog.text


def test_progress_on_a_slow_store_holds_up_neither_other_work_nor_other_renewals(app, monkeypatch):
    reporting = []

    async def report(ctx):
        await asyncio.sleep(int(ctx.name) / 20)
        reporting.append(ctx.name)
        while True:
            ctx.progress(time.time())
            await asyncio.sleep(0.01)

    for number in range(30):
        app.add_job(str(number), "@manual", report)
    app.add_job("other", "@manual", nothing)
    app.run_due()
    for number in range(30):
        app.trigger(str(number))
    app.start()
    wait_until(lambda: len(reporting) == 30, 30)
    monkeypatch.setattr("cronkit.runner.scheduling.leases.BATCH_SIZE", 5)
    slow_down(monkeypatch, app.store, 0.15)
    app.trigger("other")
    since = time.time()
    assert wait_for_attempts(app, "other")[0].status == "ok"
    records = app._embedded.lifecycle.coordinator.cache.records
    wait_until(lambda: all((records[f"job:{name}"].record.run.progress or [0])[0] > since for name in reporting), 15)
    monkeypatch.undo()


def test_a_lease_too_short_for_the_store_is_named(app, monkeypatch, caplog):
    app.add_job("brief", "@manual", nothing, lease=1)
    app.start()
    stored(app)
    app.trigger("brief")
    wait_for_attempts(app, "brief")
    slow_down(monkeypatch, app.store, 0.65)
    app.trigger("brief")
    wait_until(lambda: "'brief' was handed back" in caplog.text, 15)
    monkeypatch.undo()


def test_a_renamed_job_is_dropped_however_many_there_are(sqlite_url):
    def deploy(last):
        app = App(sqlite_url)
        for name in [*map(str, range(1000)), last]:
            app.add_job(name, "@manual", nothing)
        return app

    deploy("old").run_due()
    with (app := deploy("new")).running():
        (row,) = wait_until(lambda: app.store.scan("dropped").rows, 10)
    assert row.key == "job:old"


def test_a_worker_that_will_not_quit_is_killed_however_busy_the_runner_is(app, monkeypatch):
    class Deaf(Worker):
        def send(self, messages):
            pass

        def kill(self):
            self.killed = True

    app.task("quick", concurrency=2)(nothing)
    app.tasks.add_many([{"name": "quick"}] * 2000)
    slow_down(monkeypatch, app.store, 0.03)
    monkeypatch.setattr("cronkit.runner.processes.pool.QUIT_TIME", 500)
    app.start()
    coordinator, worker = app._embedded.lifecycle.coordinator, Deaf()
    wait_until(lambda: coordinator.supervisor.attempts)
    worker.ready = True
    coordinator.pool.workers.append(worker)
    coordinator.pool.dismiss(worker)
    wait_until(lambda: worker.killed, 10)
    coordinator.inbox.put(WorkerExited(worker, "was killed"))


def test_a_dead_runners_task_is_found_lost_ahead_of_a_backlog(app):
    app.task("slow", concurrency=1)(lambda: time.sleep(0.2))
    orphan = app.tasks.add("slow")
    app.tasks.add_many([{"name": "slow"}] * 200)
    apply(app.store, [f"task:{orphan}"], Wake("a dead runner", lease=2000))
    app.start()
    wait_until(lambda: "lost" in [attempt.status for attempt in app.tasks.get(orphan).attempts], 15)


def test_a_wait_that_is_over_as_it_begins_does_not_last_for_ever(monkeypatch):
    monkeypatch.setattr("cronkit.runner.inbox.uptime", lambda: 0)
    inbox = Inbox()

    def wait_briefly():
        for _ in range(20_000):
            inbox.wake()
            assert list(inbox.take(0)) == [None]
            list(inbox.take(0.001))

    (thread := threading.Thread(target=wait_briefly, daemon=True)).start()
    thread.join(30)
    assert not thread.is_alive()
