"""Timeouts, aborts and crashes."""

import os
import signal

import psutil

from tests.support import wait_until
from tests.support.fleet import is_alive


def test_timeouts_are_enforced_on_any_code(fleet):
    fleet.write("""
        import ctypes, subprocess

        @cron("polite", "@manual", timeout=0.2, backoff=[0])
        def polite(ctx):
            mark("began", ctx)
            ctx.signal.wait(60)

        @cron("cancelled", "@manual", timeout=0.2)
        async def cancelled():
            await asyncio.sleep(60)

        @cron("deaf", "@manual", timeout=0.2)
        def deaf(ctx):
            mark("began", ctx, child=subprocess.Popen(["sleep", "60"]).pid)
            time.sleep(60)

        @cron("gil", "@manual", timeout=0.2, isolate=True)
        def gil(ctx):
            mark("began", ctx)
            ctypes.PyDLL(None).sleep(60)
    """)
    fleet.ready()
    fleet.trigger("polite", "cancelled", "deaf", "gil")
    attempts = {name: fleet.attempts(name)[0] for name in ("polite", "cancelled", "deaf", "gil")}
    assert {(one.status, one.error) for one in attempts.values()} == {("timed_out", "timed out after 200ms")}
    assert attempts["polite"].duration < 5 and attempts["cancelled"].duration < 5
    assert 5 <= attempts["deaf"].duration < 10 and 5 <= attempts["gil"].duration < 10
    assert len(fleet.attempts("polite", 2)) == 2
    (deaf,), (gil,) = fleet.marks("began", name="deaf"), fleet.marks("began", name="gil")
    assert not any(map(is_alive, [deaf.pid, deaf.child, gil.pid]))


def test_stubborn_code_keeps_its_lock_until_its_neighbours_finish(fleet):
    fleet.write("""
        @cron("stubborn", "@manual")
        async def stubborn(ctx):
            mark("began", ctx)
            while True:
                try:
                    await asyncio.sleep(60)
                except asyncio.CancelledError:
                    pass

        @cron("neighbour", "@manual")
        def neighbour(ctx):
            mark("began", ctx)
            while not os.path.exists("go"):
                time.sleep(0.02)

        @cron("newcomer", "@manual")
        def newcomer(ctx):
            mark("newcomer")
    """)
    runner = fleet.ready()
    fleet.trigger("stubborn", "neighbour")
    (pid,) = {one.pid for one in fleet.wait_for(2, "began")}
    fleet.app.abort("stubborn")
    runner.wait_for_log("It is killed once the runs beside it have finished")
    assert fleet.app.trigger("newcomer", wait=True).result.status == "ok"
    assert fleet.marks("newcomer")[0].pid != pid
    assert fleet.app.status("stubborn").jobs[0].state == "running"
    (fleet.folder / "go").touch()
    assert fleet.attempts("neighbour")[0].status == "ok"
    assert fleet.attempts("stubborn")[0].status == "aborted"
    assert not is_alive(pid)


def test_a_held_gil_or_a_blocked_loop_keeps_its_lease(fleet):
    fleet.write("""
        import ctypes

        @cron("gil", "@manual", lease=3, backoff=[0])
        def gil():
            mark("gil")
            ctypes.PyDLL(None).sleep(5)

        async def block():
            time.sleep(4)

        @cron("blocker", "@manual")
        async def blocker():
            await asyncio.gather(block())

        @cron("innocent", "@manual")
        async def innocent():
            await asyncio.sleep(1)
    """)
    runner = fleet.ready()
    fleet.trigger("gil", "innocent", "blocker")
    assert [fleet.attempts(name)[0].status for name in ("gil", "blocker", "innocent")] == ["ok"] * 3
    assert len(fleet.marks("gil")) == 1
    assert runner.log.count("has blocked the event loop") == 1
    assert "'blocker' has blocked the event loop" in runner.log


def test_exits_and_crashes_are_failures_and_the_runner_goes_on(fleet):
    fleet.write("""
        import ctypes, resource, sys

        class Empty(Exception):
            def __len__(self):
                return 0

        def empty():
            raise Empty

        async def async_exit():
            sys.exit(0)

        def segfault():
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            ctypes.string_at(0)

        def fork():
            for leave in (sys.exit, lambda: None):
                if (pid := os.fork()) == 0:
                    return leave()
                assert os.waitpid(pid, 0)[1] == 0

        def crash_once(ctx):
            if ctx.attempt == 1:
                os._exit(7)

        for fn in (empty, async_exit, segfault, fork):
            app.add_job(fn.__name__, "@manual", fn)
        app.add_job("exit", "@manual", lambda: sys.exit(3))
        app.add_job("crash_once", "@manual", crash_once, backoff=[0])
    """)
    fleet.ready()
    names = ["exit", "async_exit", "empty", "fork", "segfault", "crash_once"]
    results = [fleet.app.trigger(name, wait=True).result for name in names]
    assert [(one.status, one.error) for one in results] == [
        ("failed", "SystemExit: 3"),
        ("failed", "SystemExit: 0"),
        ("failed", "Empty"),
        ("ok", None),
        ("lost", "its worker was killed by signal 11 (Segmentation fault)"),
        ("ok", None),
    ]
    assert fleet.attempts("crash_once")[0].error == "its worker exited with code 7"


def test_a_killed_or_frozen_worker_or_guard_is_replaced(fleet):
    fleet.write("""
        import subprocess

        @cron("job", "@manual", lease=3, backoff=[0] * 5)
        def job(ctx):
            mark("began", ctx, child=subprocess.Popen(["sleep", "60"]).pid)
            time.sleep(60)
    """)
    runner = fleet.ready()

    def guard_of(pid):
        (guard,) = [one for one in runner.family() if is_alive(one.pid) and one.cmdline()[-1:] == [str(pid)]]
        return guard.pid

    fleet.trigger("job")
    faults = [(find, number) for number in (signal.SIGKILL, signal.SIGSTOP) for find in (int, guard_of)]
    for count, (find, number) in enumerate(faults, 1):
        began = fleet.wait_for(count, "began")[-1]
        os.kill(find(began.pid), number)
        fleet.wait_for(count + 1, "began")
        assert not is_alive(began.pid) and not is_alive(began.child)
    assert [one.status for one in fleet.attempts("job", 4)] == ["lost"] * 4

    family = runner.family()[1:]
    runner.process.kill()
    wait_until(lambda: not any(is_alive(one.pid) for one in family))


def test_an_idle_worker_with_a_frozen_guard_starts_nothing(fleet):
    fleet.write("""
        @cron("job", "@manual")
        def job():
            mark("ran")
    """)
    runner = fleet.ready()
    fleet.app.trigger("job", wait=True)
    (guard,) = [one for one in runner.family() if "guard_process" in " ".join(one.cmdline())]
    guard.suspend()
    result = fleet.app.trigger("job", wait=True).result
    assert (result.status, result.attempt) == ("ok", 1)
    first, second = fleet.marks("ran")
    assert first.pid != second.pid
    wait_until(lambda: not psutil.pid_exists(guard.pid))


def test_a_worker_that_cannot_import_is_tried_until_it_can(fleet):
    fleet.write("""
        import threading

        if os.path.exists("broken"):
            threading.Thread(target=time.sleep, args=[60]).start()
            raise RuntimeError("half deployed")

        @cron("job", "* * * * * *")
        def job():
            mark("ran")
    """)
    runner = fleet.start()
    pid = fleet.wait_for(1, "ran")[0].pid
    (fleet.folder / "broken").touch()
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: runner.log.count("RuntimeError: half deployed") >= 2, 30)
    (fleet.folder / "broken").unlink()
    wait_until(lambda: fleet.marks("ran")[-1].pid != pid, 30)
