import signal

import pytest

from tests.support import wait_until
from tests.support.fleet import is_alive


@pytest.mark.parametrize("to_every_process", [False, True])
def test_shutdown_drains_and_hands_the_rest_on(fleet, to_every_process):
    fleet.write("""
        @cron("short", "@manual")
        def short():
            mark("began")
            while not os.path.exists("go"):
                time.sleep(0.02)

        @cron("long", "@manual", backoff=["1h"])
        async def long(ctx):
            mark("began")
            await asyncio.sleep(60 if ctx.attempt == 1 else 0)

        @cron("waiting", "@manual", backoff=["1h"])
        def waiting():
            raise ValueError

        @cron("late", "@manual")
        def late():
            mark("late")
    """)
    runner = fleet.ready("--grace", "2s")
    fleet.trigger("short", "long", "waiting")
    fleet.wait_for(2, "began")
    fleet.attempts("waiting")
    family = runner.family()
    runner.signal_all(signal.SIGTERM) if to_every_process else runner.process.terminate()
    runner.wait_for_log("for 2 running")
    (fleet.folder / "go").touch()
    fleet.trigger("late")
    assert runner.process.wait(10) == 0
    assert not fleet.marks("late")
    assert [fleet.attempts(name)[0].status for name in ("short", "long")] == ["ok", "interrupted"]
    assert fleet.app.status("waiting").jobs[0].last_run.retry_at
    assert fleet.app.status().runners == []
    wait_until(lambda: not any(is_alive(one.pid) for one in family))

    assert fleet.cli("run", "jobs", "--once").returncode == 0
    assert [one.status for one in fleet.attempts("long")] == ["interrupted", "ok"]


def test_a_second_signal_aborts_now_and_a_slow_hook_still_hears_of_it(fleet):
    fleet.write("""
        @cron("long", "@manual")
        def long(ctx):
            mark("began")
            ctx.signal.wait(60)

        @app.on("failure")
        def report(event):
            time.sleep(1.5)
            mark("failure", status=event.status)

        @app.on("shutdown")
        def leave():
            mark("shutdown")
    """)
    runner = fleet.ready()
    fleet.trigger("long")
    fleet.wait_for(1, "began")
    runner.process.send_signal(signal.SIGINT)
    runner.wait_for_log("Stopping.")
    runner.process.send_signal(signal.SIGINT)
    assert runner.process.wait(8) == 0
    assert [one.what for one in fleet.marks(pid=fleet.marks("failure")[0].pid)] == ["failure", "shutdown"]
    assert fleet.marks("failure")[0].status == fleet.attempts("long")[0].status == "interrupted"
    assert "To rerun it: cronkit trigger long" in runner.log


def test_code_that_will_not_stop_is_killed_and_reported_in_time(fleet):
    fleet.write("""
        time.sleep(2)

        @cron("deaf", "@manual")
        def deaf():
            mark("began")
            time.sleep(60)

        @app.on("failure")
        def report(event):
            mark("failure", status=event.status)
    """)
    runner = fleet.ready("--grace", "0")
    fleet.trigger("deaf")
    (began,) = fleet.wait_for(1, "began")
    assert runner.stop(timeout=8) == 0
    assert not is_alive(began.pid)
    assert fleet.attempts("deaf")[0].status == "interrupted"
    assert [one.status for one in fleet.marks("failure")] == ["interrupted"]


def test_only_a_job_that_a_shutdown_did_not_touch_is_ok(fleet):
    fleet.write("""
        import ctypes, subprocess

        @cron("deaf", "@manual")
        def deaf():
            mark("began")
            wait_for_file("go")

        @cron("parent", "@manual")
        def parent():
            child = subprocess.Popen(["sleep", "600"])
            mark("began")
            ctypes.PyDLL(None).sleep(3)
            child.wait()
    """)
    runner = fleet.ready("--grace=0.3s")
    fleet.trigger("deaf", "parent")
    fleet.wait_for(2, "began")
    runner.process.terminate()
    assert fleet.attempts("parent")[0].status == "interrupted"
    fleet.touch("go")
    assert fleet.attempts("deaf")[0].status == "ok"
