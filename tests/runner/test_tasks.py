from itertools import pairwise

from tests.support import wait_until
from tests.support.fleet import Fleet


def test_the_life_of_a_task(tmp_path, store_url):
    with Fleet(tmp_path, store_url) as fleet:
        fleet.write("""
            @app.task("add")
            async def add(a, b):
                return {"sum": a + b}

            @app.task("odd")
            def odd():
                return object()

            @app.task("flaky", backoff=[])
            def flaky(ctx):
                mark("flaky", ctx)
                raise ValueError

            @app.task("parent", backoff=[0, 0])
            def parent(ctx):
                mark("parent", child=ctx.add_task("add", args={"a": 2, "b": 2}))
                assert ctx.attempt == 3

            @app.task("wait")
            def wait(ctx, word):
                mark("began", word=word)
                while not (os.path.exists(word) or ctx.signal.wait(0.02)):
                    pass
                mark("ended", word=word, reason=ctx.signal.reason)
        """)
        tasks = fleet.app.tasks
        stale = tasks.add("add", args={"a": 0, "b": 0}, expires="1ms")
        fleet.ready()
        recurring = tasks.add("flaky", cron="* * * * * *")
        delayed = fleet.finished(tasks.add("add", args={"a": 1, "b": 2}, delay=0.3))
        assert (delayed.status, delayed.result) == ("ok", {"sum": 3})
        assert (delayed.attempts[0].started_at - delayed.created_at).total_seconds() >= 0.299
        assert fleet.finished(stale).status == "expired"
        assert fleet.finished(tasks.add("odd")).status == "ok"
        mismatched = fleet.finished(tasks.add("flaky", args={"surplus": 1}))
        assert mismatched.status == "failed" and "surplus" in mismatched.error

        parent = fleet.finished(tasks.add("parent", tags={"user": "U1"}))
        assert [one.status for one in parent.attempts] == ["failed", "failed", "ok"]
        (child,) = {one.child for one in fleet.marks("parent")}
        child = fleet.finished(child)
        assert (child.result, child.tags, len(child.attempts)) == ({"sum": 4}, {"user": "U1"}, 1)

        replaced = tasks.add("wait", args={"word": "old"}, key="k")
        fleet.wait_for(1, "began", word="old")
        tasks.add("wait", args={"word": "new"}, key="k")
        (fleet.folder / "old").touch()
        began = fleet.wait_for(1, "began", word="new")[0]
        assert fleet.marks("ended", word="old", reason=None)[0].at <= began.at
        assert tasks.cancel(replaced, reason="not wanted") == 1
        cancelled = fleet.finished(replaced)
        assert (cancelled.status, cancelled.cancel_reason) == ("cancelled", "not wanted")
        assert fleet.marks("ended", word="new")[0].reason == "not wanted"

        assert len({one.tick for one in fleet.wait_for(3, "flaky")}) >= 3
        assert tasks.get(recurring).status in ("pending", "running")


def test_a_backlog_keeps_to_its_concurrency_and_delays_no_job(fleet):
    fleet.write("""
        running = []

        @app.task("limited", concurrency=3)
        def limited():
            running.append(1)
            mark("limited", running=len(running))
            time.sleep(0.2)
            running.pop()

        @app.task("endless")
        async def endless():
            mark("endless")
            await asyncio.sleep(600)

        @cron("tick", "* * * * * *")
        def tick(ctx):
            mark("tick", ctx)
    """)
    fleet.app.tasks.add_many([{"name": "limited"}] * 12)
    fleet.ready("--concurrency", "8")
    assert max(one.running for one in fleet.wait_for(12, "limited")) == 3
    fleet.app.tasks.add_many([{"name": "endless"}] * 2000)
    full = fleet.wait_for(8, "endless")[-1].at
    wait_until(lambda: fleet.marks("tick")[-1:] and fleet.marks("tick")[-1].tick > full + 2)
    assert all(one.at - one.tick < 1 for one in fleet.marks("tick") if one.tick > full)
    assert len(fleet.marks("endless")) == 8


def test_a_paced_handler_takes_one_task_at_a_time_across_runners(fleet):
    fleet.write("""
        @app.task("fetch", pace=("0.2s", "0.3s"))
        def fetch(number):
            began = time.time()
            time.sleep(0.05)
            mark("fetch", number=number, began=began)
            assert number != 2
    """)
    for runner in [fleet.start() for _ in range(3)]:
        runner.wait_for_log("Task handlers: fetch")
    ids = fleet.app.tasks.add_many([{"name": "fetch", "args": {"number": number}} for number in range(10)])
    assert [fleet.finished(one).status for one in ids] == ["ok", "ok", "failed", *["ok"] * 7]
    fetched = fleet.marks("fetch")
    assert [one.number for one in fetched] == list(range(10))
    assert min(b.began - a.at for a, b in pairwise(fetched)) >= 0.199
