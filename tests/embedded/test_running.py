import asyncio
import signal
import threading
import time

import pytest

from cronkit import App, UsageError, between
from tests.embedded.tools import Resources, history, wait_for_attempts
from tests.support import wait_until

AT_ONCE = between("1h", "2h")
OFTEN = between("10ms", "20ms")


def handlers():
    return [signal.getsignal(number) for number in signal.valid_signals()]


def test_a_block_runs_both_kinds_of_job_and_installs_no_signal_handler(app):
    async def awaiting():
        await asyncio.sleep(0)

    app.add_job("plain", OFTEN, lambda: None)
    app.add_job("awaiting", OFTEN, awaiting)
    before = handlers()
    with app.running():
        assert {entry.status for name in ("plain", "awaiting") for entry in wait_for_attempts(app, name, 2)} == {"ok"}
        assert handlers() == before
        with pytest.raises(UsageError, match="already running"):
            app.start()
        with pytest.raises(UsageError, match="before start"):
            app.configure(namespace="other")
    assert app.status().runners == []


@pytest.mark.parametrize("block", [App.running, App.lifespan])
def test_async_jobs_and_hooks_run_on_the_hosts_loop_and_are_drained(app, block):
    loops = []

    async def main():
        started = asyncio.Event()

        async def job():
            started.set()
            while not app._embedded.lifecycle.coordinator.heartbeat.me.draining:
                await asyncio.sleep(0.01)
            loops.append(asyncio.get_running_loop())

        @app.on("shutdown")
        async def hook():
            loops.append(asyncio.get_running_loop())

        app.add_job("job", AT_ONCE, job)
        async with block(app):
            await asyncio.wait_for(started.wait(), 30)
        assert loops == [asyncio.get_running_loop()] * 2

    asyncio.run(main())
    assert [entry.status for entry in history(app, "job")] == ["ok"]


def test_stop_interrupts_what_outlasts_the_grace_and_a_restart_finishes_it(app):
    started = threading.Event()

    def job(ctx):
        if not started.is_set():
            started.set()
            ctx.signal.wait()

    app.add_job("job", AT_ONCE, job, backoff=["1h"])
    app.stop()
    app.start()
    assert started.wait(30)
    app.stop(grace="50ms")
    app.stop()
    assert [entry.status for entry in history(app, "job")] == ["interrupted"]
    app.start()
    assert [entry.status for entry in wait_for_attempts(app, "job", 2)] == ["interrupted", "ok"]


def test_the_host_starts_and_stops_while_the_store_is_down(redis_server, caplog):
    app = App(redis_server.url)
    app.add_job("job", OFTEN, lambda: None)
    redis_server.kill()
    with app.running():
        wait_until(lambda: "Nothing starts until the store is back" in caplog.text)
    with app.running():
        redis_server.start()
        assert wait_for_attempts(app, "job")[0].status == "ok"


def test_code_that_ignores_its_abort_keeps_its_lock_even_after_stop(sqlite_url, caplog):
    release, starts = threading.Event(), []
    host, other = App(sqlite_url), App(sqlite_url)

    def stubborn(ctx):
        starts.append(ctx.signal)
        release.wait(60)

    for app in (host, other):
        app.add_job("job", OFTEN, stubborn, timeout="500ms", lease=6)
    host.start()
    wait_until(lambda: starts and starts[0].aborted)
    with other.running():
        try:
            host.stop(grace=0)
            assert "It keeps its lock until it returns" in caplog.text
            assert (other.status().jobs[0].state, len(starts)) == ("running", 1)
        finally:
            release.set()
        assert [entry.status for entry in wait_for_attempts(other, "job", 2)[:2]] == ["timed_out", "ok"]


def test_a_job_that_exits_or_stops_the_loop_harms_nothing(app):
    async def exits():
        raise SystemExit(3)

    async def stops_the_loop():
        asyncio.get_running_loop().stop()

    app.add_job("exits", OFTEN, exits)
    app.add_job("stops", OFTEN, stops_the_loop)
    with app.running():
        assert "SystemExit" in wait_for_attempts(app, "exits", 2)[1].error
        assert wait_for_attempts(app, "stops", 2)[1].status == "ok"


def test_jobs_handlers_and_hooks_can_be_added_while_running(app):
    heard = []
    with app.running():
        wait_until(lambda: app.store.read([])[0].created)
        app.on("success")(lambda event: heard.append(event.name))
        app.add_job("late", AT_ONCE, lambda who: heard.append(who), args={"who": "argument"})
        app.task("handler")(lambda: None)
        app.tasks.add("handler")
        with pytest.raises(UsageError, match="declared twice"):
            app.add_job("late", OFTEN, lambda: None)
        with pytest.raises(UsageError, match="top level of a module"):
            app.add_job("local", OFTEN, lambda: None, isolate=True)
        wait_until(lambda: len(heard) == 3)
    assert sorted(heard) == ["argument", "handler", "late"]


@pytest.mark.parametrize("caller", ["plain", "awaiting", "aio", "hook"])
def test_stop_from_the_apps_own_code_ends_run_once_that_code_has(app, caller):
    def plain():
        app.stop()
        time.sleep(0.1)

    async def awaiting():
        app.stop()
        await asyncio.sleep(0.1)

    async def aio():
        await app.aio.stop()

    if caller == "hook":
        app.on("success")(lambda: app.stop())
    app.add_job("job", AT_ONCE, {"plain": plain, "awaiting": awaiting, "aio": aio, "hook": lambda: None}[caller])
    app.run()
    assert [entry.status for entry in history(app, "job")] == ["ok"]
    assert app.status().runners == []


def test_a_blocking_stop_on_the_loop_waits_for_threads_and_leaves_async_jobs_to_finish(app, caplog):
    async def main():
        release, started = asyncio.Event(), []

        def plain():
            started.append("plain")
            wait_until(lambda: not app._embedded.is_running)

        async def awaiting():
            started.append("awaiting")
            await release.wait()

        app.add_job("plain", AT_ONCE, plain)
        app.add_job("awaiting", AT_ONCE, awaiting)
        with app.running():
            await asyncio.to_thread(wait_until, lambda: len(started) == 2)
        assert wait_for_attempts(app, "plain")[0].status == "ok"
        assert "await app.aio.stop()" in caplog.text
        release.set()
        await app.aio.stop()

    asyncio.run(main())
    assert [entry.status for entry in history(app, "awaiting")] == ["ok"]


def test_a_blocking_stop_on_the_loop_does_not_wait_for_an_async_shutdown_hook(app, caplog):
    async def main():
        heard = asyncio.Event()

        @app.on("shutdown")
        async def hook():
            heard.set()

        app.start()
        app.stop()
        await asyncio.wait_for(heard.wait(), 30)
        await app.aio.stop()

    asyncio.run(main())
    assert "has not returned" not in caplog.text


def test_async_jobs_fail_with_the_reason_once_the_hosts_loop_has_closed(app):
    async def job(): ...

    async def main():
        app.start()

    asyncio.run(main())
    app.add_job("job", AT_ONCE, job)
    assert "loop that the runner was started on has closed" in wait_for_attempts(app, "job")[0].error


def test_many_starts_and_stops_leak_nothing(store_url):
    app, done = App(store_url), threading.Semaphore(0)

    @app.task("work")
    async def work():
        await asyncio.to_thread(done.release)

    resources = Resources()
    for turn in range(20):
        with app.running():
            if turn % 2:
                app.tasks.add("work")
                assert done.acquire(timeout=30)
    resources.wait_until_level(spare_descriptors=8)  # The store's idle connections.


@pytest.mark.parametrize("options", [{"concurrency": 0}, {"grace": "soon"}])
def test_bad_options_start_nothing(app, options):
    resources = Resources()
    with pytest.raises(UsageError, match=next(iter(options))), app.running(**options):
        pass
    resources.wait_until_level()
