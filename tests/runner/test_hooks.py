import psutil

from tests.support import wait_until


def test_each_event_is_heard_in_order(fleet):
    fleet.write("""
        import contextvars, threading

        wrapped = contextvars.ContextVar("wrapped")

        def hear(event):
            mark(event.event, name=event.name, attempt=event.attempt, error=event.error, run_id=event.run_id)

        async def hear_on_the_loop(event):
            hear(event)

        app.on("start")(lambda: 1 / 0)
        app.on("retry")(lambda: time.sleep(600))
        for event in ("startup", "start", "retry", "failure", "skip", "miss"):
            app.on(event)(hear)
        for event in ("success", "shutdown"):
            app.on(event)(hear_on_the_loop)

        @app.around
        def wrap(ctx):
            wrapped.set(threading.get_ident())
            try:
                yield
            except KeyError:
                mark("around", name=ctx.name)
                raise

        @cron("flaky", "@manual", backoff=[0])
        def flaky(ctx):
            assert wrapped.get() == threading.get_ident()
            if ctx.attempt == 1:
                raise ValueError(ctx.run_id)

        @cron("broken", "@manual")
        async def broken():
            assert wrapped.get() == threading.get_ident()
            raise KeyError

        app.add_job("slow", "* * * * * *", lambda: time.sleep(1.1))

        @app.task("stale")
        def stale():
            pass
    """)
    fleet.app.tasks.add("stale", expires="1ms")
    runner = fleet.ready()
    fleet.trigger("flaky", "broken")
    for event, name in [("success", "flaky"), ("failure", "broken"), ("skip", "slow"), ("miss", "stale")]:
        fleet.wait_for(1, event, name=name)
    assert runner.stop() == 0

    heard = fleet.marks(name="flaky")
    assert [(one.what, one.attempt) for one in heard] == [("start", 1), ("retry", 1), ("start", 2), ("success", 2)]
    assert heard[1].error == f"ValueError: {heard[1].run_id}"
    assert [one.name for one in fleet.marks("around")] == ["broken"]
    # A spare worker that is still starting when the runner stops is killed, so it may have no shutdown.
    for pid in {one.pid for one in fleet.marks() if one.what != "startup"}:
        events = [one.what for one in fleet.marks(pid=pid)]
        assert (events[0], events[-1]) == ("startup", "shutdown")
    assert "ZeroDivisionError" in runner.log and "has not returned after 1s" in runner.log


def test_a_failure_is_heard_though_workers_die(fleet):
    fleet.write("""
        app.add_job("crash", "@manual", lambda: os._exit(1))
        app.add_job("fail", "@manual", lambda: 1 / 0)
        app.add_job("poison", "@manual", lambda: 1 / 0)

        @app.on("failure")
        def report(event):
            mark("failure", name=event.name, status=event.status)
            if event.name == "poison" or (event.name == "fail" and not os.path.exists("died")):
                open("died", "w").close()
                os._exit(1)
    """)
    fleet.ready()
    for name, calls in [("crash", 1), ("fail", 2), ("poison", 3), ("crash", 2)]:
        fleet.trigger(name)
        last = fleet.wait_for(calls, "failure", name=name)[-1]
        if name == "poison":
            wait_until(lambda last=last: not psutil.pid_exists(last.pid))
        elif name == "fail":
            fleet.trigger("fail")
            fleet.wait_for(3, "failure", name="fail")
    assert [one.name for one in fleet.marks()] == [
        "crash",
        "fail",
        "fail",
        "fail",
        "poison",
        "poison",
        "poison",
        "crash",
    ]
    assert fleet.marks()[0].status == "lost"


def test_a_call_that_kills_its_worker_costs_no_other_failure_its_call(fleet):
    fleet.write("""
        app.task("bad", backoff=[])(lambda: 1 / 0)

        @app.on("failure")
        def report(event):
            if event.task_id == open("poison").read():
                os._exit(1)
            time.sleep(1.1 if event.task_id < open("poison").read() else 0)  # The first is still at it.
            mark("told", task=event.task_id)
    """)
    first, poison, *others = fleet.app.tasks.add_many([{"name": "bad"}] * 6)
    (fleet.folder / "poison").write_text(poison)
    result = fleet.cli("run", "jobs", "--once")
    assert {mark.task for mark in fleet.marks()} == {first, *others}
    assert result.stderr.count("is given up") == 1
