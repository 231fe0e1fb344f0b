import asyncio
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
import time_machine

from cronkit import App, StoreUnavailable, UsageError
from tests.embedded.tools import Resources
from tests.support import wait_until


# Early in a minute, since a tick that came during the run would be skipped.
@time_machine.travel(datetime(2030, 1, 1, 12, 0, 5, tzinfo=UTC))
def test_it_runs_what_is_due_and_leaves_the_rest_stored(app):
    app.task("works")(lambda: None)
    app.task("fails", backoff=[])(lambda: 1 / 0)
    app.task("retries", backoff=["1h"])(lambda: 1 / 0)
    app.add_job("minutely", "* * * * *", lambda: None)
    app.tasks.add_many([{"name": "works"}, {"name": "fails"}, {"name": "retries"}, {"name": "works", "delay": "1d"}])
    assert app.last_sync() is None

    summary = app.run_due()
    assert (summary.ran, summary.ok, summary.failed, summary.retrying) == (4, 2, 1, 1)
    assert summary.at < summary.next_due_at == datetime(2030, 1, 1, 12, 1, tzinfo=UTC)
    assert app.last_sync() == summary
    assert app.tasks.count(status="pending") == 2


def test_with_nothing_planned_there_is_no_next_time(app):
    app.task("idle")(lambda: None)
    summary = app.run_due()
    assert (summary.ran, summary.next_due_at) == (0, None)


def test_callers_in_threads_share_the_work_and_leak_nothing(store_url):
    app, done = App(store_url), []

    @app.task("work", concurrency=2)
    async def work(number):
        await asyncio.sleep(0.005)
        done.append(number)

    app.tasks.add_many([{"name": "work", "args": {"number": number}} for number in range(100)])
    resources = Resources()
    with ThreadPoolExecutor(4) as pool:
        summaries = list(pool.map(lambda _: app.run_due(), range(32)))
    assert sorted(done) == list(range(100))
    assert sum(summary.ran for summary in summaries) == 100
    assert app.last_sync() in summaries
    resources.wait_until_level(spare_descriptors=20)  # The store's idle connections.


def test_a_store_that_is_down_raises_and_leaks_nothing(redis_server):
    app = App(redis_server.url)
    app.task("work")(lambda: None)
    redis_server.kill()
    resources = Resources()
    for call in (app.run_due, app.last_sync):
        began = time.monotonic()
        with pytest.raises(StoreUnavailable):
            call()
        assert time.monotonic() - began < 5
    resources.wait_until_level()
    redis_server.start()
    app.tasks.add("work")
    assert app.run_due().ok == 1


def loops_used_by(app, call):
    """Whether a task that `call` runs is on the caller's loop."""
    loops = []

    @app.task("work")
    async def work():
        loops.append(asyncio.get_running_loop())

    async def main():
        await app.aio.tasks.add("work")
        await call()
        return [loop is asyncio.get_running_loop() for loop in loops]

    return asyncio.run(main())


def test_the_async_twin_runs_async_jobs_on_the_callers_loop(app):
    assert loops_used_by(app, app.aio.run_due) == [True]


def test_a_loop_can_be_given_unless_the_call_would_block_it(app):
    async def call():
        loop = asyncio.get_running_loop()
        with pytest.raises(UsageError, match="would block the loop"):
            app.run_due(loop=loop)
        await asyncio.to_thread(app.run_due, loop=loop)

    assert loops_used_by(app, call) == [True]


def test_overlapping_calls_leave_no_wrappers_piled_on_the_loop(app):
    async def main():
        loop, gates, depths = asyncio.get_running_loop(), asyncio.Queue(), []

        def factory(loop, coroutine, **options):
            depths.append(len(traceback.extract_stack()))
            return asyncio.Task(coroutine, loop=loop, **options)

        @app.task("wait")
        async def wait():
            gates.put_nowait(gate := asyncio.Event())
            await gate.wait()

        async def begin():
            app.tasks.add("wait")
            return loop.run_in_executor(None, lambda: app.run_due(loop=loop)), await gates.get()

        loop.set_task_factory(factory)
        for _ in range(3):
            for call, gate in [await begin(), await begin()]:
                gate.set()
                await call
            await asyncio.create_task(asyncio.sleep(0))
        assert depths[-1] == depths[-2] == depths[-3]

    asyncio.run(main())


def test_jobs_that_are_served_once_need_no_runner_between_calls_until_one_that_stays_has_had_them(app):
    def after_ten_minutes():
        with time_machine.travel(time.time() + 600):
            return app.status().jobs[0].problems

    app.add_job("job", "@every 3650d", lambda: None)
    app.run_due()
    assert after_ten_minutes() == []
    with app.running():
        wait_until(lambda: after_ten_minutes() == ["no_runner"])
        app.run_due()
    assert after_ten_minutes() == ["no_runner"]
    app.run_due()
    assert after_ten_minutes() == []
