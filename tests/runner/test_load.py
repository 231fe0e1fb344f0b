import time

from tests.support import wait_until


def test_fifty_slow_jobs_start_together(fleet):
    fleet.write("""
        def work(ctx):
            mark("began", ctx)
            time.sleep(2)
            mark("ended")

        for number in range(50):
            app.add_job(f"job{number}", "*/3 * * * * *", work)
    """)
    fleet.start()
    fleet.wait_for(1, "ended")
    first = fleet.marks()[:50]
    assert len({one.name for one in first if one.what == "began"}) == 50


def test_failing_jobs_leave_nothing_behind(fleet):
    fleet.write("""
        import gc

        gc.disable()

        def fail():
            memory = b"x" * 20_000_000
            raise ValueError(len(memory))

        async def fail_on_the_loop():
            fail()

        app.add_job("def", "@manual", fail, backoff=[0] * 19)
        app.add_job("async", "@manual", fail_on_the_loop, backoff=[0] * 19)
        app.add_job("wrapped", "@manual", lambda: fail_on_the_loop(), backoff=[0] * 19)
    """)
    runner = fleet.ready()

    def usage_after_sixty_failures():
        for name in ("def", "async", "wrapped"):
            assert fleet.app.trigger(name, wait=True).result.attempt == 20
        family = runner.family()
        return (
            len(family),
            sum(one.memory_info().rss for one in family) / 1e6,
            sum(one.num_threads() for one in family),
            sum(one.num_fds() for one in family),
        )

    _, first, _, last = [usage_after_sixty_failures() for _ in range(4)]
    assert all(after - before <= slack for before, after, slack in zip(first, last, (0, 70, 4, 2), strict=True))


def test_an_idle_runner_sleeps(fleet):
    fleet.write("""
        app.add_job("nightly", "@yearly", lambda: mark("ran"))
        app.add_job("alone", "@yearly", lambda: None, timeout=1)
        app.task("handler")(lambda: None)
    """)
    runner = fleet.ready()
    fleet.app.trigger("nightly", wait=True)

    def usage():
        family = runner.family()
        return {one.pid for one in family}, sum(sum(one.cpu_times()[:2]) for one in family)

    def is_quiet_for_a_while():
        (family_before, before), _, (family_after, after) = usage(), time.sleep(2), usage()
        return family_before == family_after and after - before <= 0.03

    wait_until(is_quiet_for_a_while)


def test_steady_work_keeps_its_workers(fleet):
    fleet.write("""
        mark("imported")

        def work(ctx):
            mark("ran", ctx)

        app.add_job("short", "* * * * * *", work)
        app.add_job("long", "* * * * * *", work, lease="5m")
        app.add_job("alone", "* * * * * *", work, timeout=30)
    """)
    runner = fleet.start()
    for name in ("short", "long", "alone"):
        fleet.wait_for(6, "ran", name=name)
    assert len(fleet.marks("imported")) == 1
    assert len({one.pid for one in fleet.marks("ran")}) == len({(one.name, one.pid) for one in fleet.marks("ran")}) == 3
    assert len(runner.guards()) == 5  # With the template and a spare.
