"""Ordinary code in a job, inside hosts as people run them."""

import asyncio
import functools
import logging
import os
import site
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import anyio
import pytest
import uvloop

from cronkit import App, between
from tests.embedded.tools import history, wait_for_attempts
from tests.support import free_port, require
from tests.support.fleet import Fleet, is_alive
from tests.support.proxy import Proxy

AT_ONCE = between("1h", "2h")
OFTEN = between("10ms", "20ms")


def get(port):
    try:
        return build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/", timeout=10).read()
    except OSError:
        return None


@pytest.mark.parametrize("way", ["anyio", "subprocess", "task"])
def test_on_uvloop_what_a_timed_out_job_started_has_ended_before_its_retry(app, way):
    running, seen, children = [], [], []

    def slow():
        running.append(1)
        time.sleep(0.6)
        running.pop()

    async def slow_task():
        running.append(1)
        try:
            await asyncio.sleep(600)
        finally:
            running.pop()

    async def job():
        seen.append(len(running) + sum(map(is_alive, children)))
        if way == "anyio":
            await anyio.to_thread.run_sync(slow)
        elif way == "task":
            await asyncio.shield(asyncio.create_task(slow_task()))
        else:
            children.append((child := await asyncio.create_subprocess_exec("sleep", "600")).pid)
            await child.wait()

    async def main():
        async with app.running():
            await asyncio.to_thread(wait_for_attempts, app, "job", 3)

    app.add_job("job", AT_ONCE, job, timeout=0.2, backoff=[0, 0])
    uvloop.run(main())
    assert seen == [0, 0, 0]


def test_a_lazily_started_client_never_blocks_a_job(app):
    end = threading.Event()
    client = functools.cache(lambda: threading.Thread(target=end.wait).start())
    async_client = functools.cache(lambda: asyncio.create_task(asyncio.Event().wait()))

    async def on_the_loop():
        assert not async_client().done()

    app.add_job("thread", OFTEN, lambda: client())
    app.add_job("task", OFTEN, on_the_loop)
    try:
        with app.running():
            assert {one.status for name in ("thread", "task") for one in wait_for_attempts(app, name, 3)} == {"ok"}
    finally:
        end.set()


def test_a_subprocess_that_a_job_left_is_stopped_before_its_next_attempt(app):
    children, seen = [], []

    def job():
        seen.append(sum(is_alive(child.pid) for child in children))
        children.append(subprocess.Popen(["sleep", "600"]))

    app.add_job("job", OFTEN, job)
    with app.running(grace=0):
        assert {one.status for one in wait_for_attempts(app, "job", 3)} == {"ok"}
    assert set(seen) == {0} and {child.wait(10) for child in children} == {-15}


def test_a_global_async_client_works_in_every_call_of_run_due(app, redis_server):
    import redis.asyncio

    client = redis.asyncio.Redis(port=redis_server.port, retry=None)

    @app.task("count", backoff=[])
    async def count():
        return await client.incr("count")

    for number in range(1, 5):
        task = app.tasks.add("count")
        assert (app.run_due().ok, app.tasks.get(task).result) == (1, number)


def test_stop_leaves_the_host_as_it_was_found(fleet):
    fleet.write("""
        import concurrent.futures, logging, multiprocessing.process, signal, subprocess, sys, threading

        def state():
            classes = threading.Thread, subprocess.Popen, logging.Logger, logging.Handler, asyncio.subprocess.Process
            classes += concurrent.futures.ThreadPoolExecutor, multiprocessing.process.BaseProcess
            return [
                *(dict(vars(one)) for one in (*classes, os)),
                (sys.stdout, sys.stderr, logging.getLogger("cronkit.job").level, logging.lastResort),
                asyncio.get_running_loop().get_task_factory(),
            ]

        async def main():
            other, before = cronkit.App(), state()
            app.start(), other.start()
            await app.aio.stop()
            assert state() != before
            await other.aio.stop()
            assert state() == before

        asyncio.run(main())
    """)
    assert fleet.spawn([sys.executable, "jobs.py"]).process.wait(60) == 0


def test_a_job_can_use_a_thread_pool_after_the_script_has_ended(fleet):
    fleet.write("""
        import threading
        from concurrent.futures import ThreadPoolExecutor

        began = threading.Event()

        @cron("job", between("1h", "2h"))
        def job():
            began.set()
            while app._embedded.is_running:
                time.sleep(0.01)
            ThreadPoolExecutor().submit(mark, "pooled").result()

        app.start()
        began.wait()
    """)
    assert fleet.spawn([sys.executable, "jobs.py"]).process.wait(60) == 0
    assert [one.status for one in history(fleet.app, "job")] == ["ok"] and fleet.marks("pooled")


def test_a_host_that_lives_on_in_another_thread_keeps_its_runner(fleet):
    fleet.write("""
        import threading

        app.add_job("job", between("10ms", "20ms"), lambda: mark("ran", late=os.path.exists("ended")))
        app.start()
        threading.Thread(target=wait_for_file, args=["go"]).start()
        open("ended", "w").close()
    """)
    host = fleet.spawn([sys.executable, "jobs.py"])
    fleet.wait_for(5, "ran", late=True)
    fleet.touch("go")
    assert host.process.wait(60) == 0


def test_an_isolated_job_runs_after_a_default_socket_timeout_is_set(fleet):
    fleet.write("""
        import socket

        socket.setdefaulttimeout(0.1)

        @cron("job", between("300ms", "400ms"), isolate=True)
        def job():
            time.sleep(0.3)

        app.run()
    """)
    host = fleet.spawn([sys.executable, "jobs.py"])
    assert {one.status for one in wait_for_attempts(fleet.app, "job", 2)} == {"ok"} and "worker" not in host.log


WEB = """
    def application(environ, start_response):
        asyncio.run(asyncio.sleep(0.01))
        start_response("200 OK", [])
        return [b"fine"]

    async def on_the_loop(ctx):
        await asyncio.sleep(0.01)
        mark("ran", ctx)

    def plain(ctx):
        mark("ran", ctx)

    app.add_job("async", between("10ms", "20ms"), on_the_loop)
    app.add_job("def", between("10ms", "20ms"), plain)
    app.add_job("isolated", between("10ms", "20ms"), plain, isolate=True)
    app.start()
"""


def test_under_gevent_the_hosts_views_can_still_use_asyncio(fleet):
    fleet.write(WEB)
    port = free_port()
    options = ["-k", "gevent", "--no-control-socket", f"--bind=127.0.0.1:{port}"]
    host = fleet.spawn([sys.executable, "-m", "gunicorn", *options, "jobs:application"])
    for name in ("async", "def", "isolated"):
        fleet.wait_for(2, "ran", name=name)
    assert [get(port) for _ in range(20)] == [b"fine"] * 20
    assert "Traceback" not in host.log


@pytest.mark.parametrize("threads", [True, False])
def test_under_uwsgi_jobs_run_or_the_error_names_the_fix(fleet, threads):
    uwsgi = require(f"uwsgi_python3{sys.version_info.minor}")
    fleet.write(WEB)
    port, paths = free_port(), os.pathsep.join([str(Path(__file__).parents[2]), *site.getsitepackages()])
    options = [f"--http-socket=127.0.0.1:{port}", "--module=jobs", "--need-app", *["--enable-threads"] * threads]
    host = fleet.spawn([uwsgi, *options], {"PYTHONPATH": paths})
    if threads:
        for name in ("async", "def", "isolated"):
            fleet.wait_for(2, "ran", name=name)
        assert get(port) == b"fine"
    else:
        assert host.process.wait(60) != 0 and "give it --enable-threads" in host.log


@pytest.mark.parametrize("prelude", ["", "from gevent import monkey; monkey.patch_all()"], ids=["threads", "gevent"])
def test_def_code_on_a_host_that_is_cut_off_stops_before_another_host_starts_it(tmp_path, redis_server, prelude):
    with Fleet(tmp_path, redis_server.url) as fleet, Proxy(redis_server.port) as proxy:
        fleet.write(f"""
            {prelude}

            @cron("job", between("1h", "2h"), lease=3, backoff=[0])
            def job(ctx):
                while True:
                    try:
                        mark("step", ctx)
                        time.sleep(0.05)
                    except Exception:
                        pass

            app.run()
        """)
        fleet.spawn([sys.executable, "jobs.py"], {"CRONKIT_URL": f"redis://127.0.0.1:{proxy.port}"})
        fleet.wait_for(1, "step")
        fleet.spawn([sys.executable, "jobs.py"])
        proxy.blackhole()
        second = fleet.wait_for(10, "step", attempt=2)
        assert fleet.marks("step", attempt=1)[-1].at < second[0].at


def test_a_job_that_finishes_during_an_outage_without_seeing_its_signal_is_not_run_again(redis_server):
    with Proxy(redis_server.port) as proxy:
        app, calls = App(f"redis://127.0.0.1:{proxy.port}"), []

        def job(ctx):
            calls.append(ctx.attempt)
            proxy.cut()
            while ctx.signal._reason is None:  # Until just before its lease ends, as if by chance.
                time.sleep(0.005)
            proxy.heal()

        app.add_job("job", AT_ONCE, job, lease=5, backoff=[0])
        with app.running():
            attempts = wait_for_attempts(App(redis_server.url), "job")
    assert ([one.status for one in attempts], calls) == (["ok"], [1])


def test_what_the_hosts_logging_hides_is_not_stored(app, tmp_path):
    logger, handler = logging.getLogger("shop"), logging.FileHandler(tmp_path / "log")
    handler.addFilter(lambda record: setattr(record, "args", ("****",)) or True)
    logger.addHandler(handler)
    logger.propagate = False
    app.add_job("job", AT_ONCE, lambda: ThreadPoolExecutor().submit(logger.error, "card %s", "4242").result())
    app.run_due()
    logger.removeHandler(handler)
    handler.close()
    assert [log.text for log in app.logs("job")] == ["card ****\n"]


def test_a_job_that_catches_the_end_of_its_lease_has_not_finished(redis_server):
    with Proxy(redis_server.port) as proxy:
        app = App(f"redis://127.0.0.1:{proxy.port}")

        def job():
            proxy.cut()
            with suppress(BaseException):
                while True:
                    time.sleep(0.01)
            proxy.heal()

        app.add_job("job", AT_ONCE, job, lease=2)
        with app.running():
            assert [one.status for one in wait_for_attempts(App(redis_server.url), "job")] == ["lost"]


def test_a_pool_that_a_job_started_stays_for_the_host(fleet):
    fleet.write("""
        import joblib

        def pids():
            return set(joblib.Parallel(2)(joblib.delayed(os.getpid)() for _ in range(2)))

        if __name__ == "__main__":
            import psutil

            seen = []
            app.add_job("job", between("10ms", "20ms"), lambda: seen.append(pids()))
            with app.running(grace=0):
                while len(seen) < 3:
                    time.sleep(0.02)
            assert all(psutil.Process(pid).status() != "zombie" for pid in seen[0]) and pids()
    """)
    assert fleet.spawn([sys.executable, "jobs.py"]).process.wait(60) == 0
