"""Every failure reaches the hook, through load, a shutdown and a crash. And a short outage causes none."""

import time

import pytest

from tests.support import wait_until

APP = """
app.task("bad", backoff=[])(lambda: 1 / 0)

@app.on("failure")
def page(event):
    time.sleep(1.5)
    mark("told", task=event.task_id, traceback=event.traceback)
"""


@pytest.mark.parametrize("end", ["shutdown", "no grace", "kill"])
def test_five_hundred_failures_reach_a_slow_hook(any_fleet, end):
    fleet = any_fleet
    fleet.write(APP)
    tasks = set(fleet.app.tasks.add_many([{"name": "bad"}] * 500))
    first = fleet.start("--grace", "0" if end == "no grace" else "20")
    wait_until(lambda: fleet.app.tasks.count(status="failed") == 500, 30)
    if end == "kill":
        first.kill()
    else:
        assert first.stop() == 0
    if end == "shutdown":
        assert len(fleet.marks("told")) == 500
    else:
        assert len(fleet.marks("told")) < 500
        fleet.start()
    wait_until(lambda: {mark.task for mark in fleet.marks("told")} == tasks, 60)
    wait_until(lambda: not fleet.app.store.tally("alerts:"))
    assert all("ZeroDivisionError" in mark.traceback for mark in fleet.marks("told"))
    assert "500 tasks failed" in fleet.cli("status").stdout


def test_an_alert_that_the_store_lost_is_stored_again(fleet, redis_server):
    fleet.write(APP.replace("time.sleep(1.5)", "mark('called'), time.sleep(600)"))
    fleet.app.tasks.add("bad")
    fleet.start()
    fleet.wait_for(1, "called")
    redis_server.call("FLUSHALL")
    wait_until(lambda: fleet.app.store.tally("alerts:"))


@pytest.mark.parametrize("fault", ["outage", "slow replies"])
def test_default_leases_outlast_twenty_bad_seconds(fleet, proxy, fault):
    fleet.write("""
        app.add_job("minutely", between("1m", "1m"), work)

        @app.task("task")
        def task():
            mark("task")
            wait_for_file("release-minutely")
    """)
    fleet.app.tasks.add_many([{"name": "task"}] * 30)
    fleet.start("--url", proxy.url)
    fleet.wait_for(30, "task"), fleet.wait_for(1, "start")
    time.sleep(8)  # Until just before the first renewal, which is the worst moment.
    proxy.blackhole() if fault == "outage" else proxy.delay(1)
    time.sleep(20)
    proxy.heal()
    until = fleet.job("minutely").running.lease_ends_at
    wait_until(lambda: fleet.job("minutely").running.lease_ends_at > until, 20)
    fleet.release("minutely")
    wait_until(lambda: fleet.app.tasks.count(status="ok") == 30)
    assert (fleet.wait_for_result("minutely").status, len(fleet.marks("task"))) == ("ok", 30)
