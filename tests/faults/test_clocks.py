"""The store's clock decides, never a runner's."""

import threading
import time
from datetime import UTC, datetime

import time_machine

from cronkit import App
from tests.faults.rig import on_path
from tests.support import wait_until

SITECUSTOMIZE = """
import os, pathlib, threading, time
import time_machine

offset_file = pathlib.Path(os.environ["CLOCK_OFFSET_FILE"])
offset = float(offset_file.read_text())
traveller = time_machine.travel(time.time() + offset).start()
time.time()  # The clock ticks from its first reading.

def follow(offset):
    while True:
        time.sleep(0.1)
        wanted = float(offset_file.read_text() or offset)
        if wanted != offset:
            traveller.shift(wanted - offset)
            offset = wanted

threading.Thread(target=follow, args=[offset], daemon=True).start()
"""
TEN_YEARS = 3650 * 86400


def test_skewed_and_stepping_runner_clocks_change_nothing(fleet, tmp_path):
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text(SITECUSTOMIZE)
    fleet.write("for name in 'abcdef': ticker(name)")
    files, runners = [tmp_path / f"offset{number}" for number in range(3)], []
    for file, offset in zip(files, (0, -5, -90), strict=True):
        file.write_text(str(offset))
        runners.append(fleet.start(env={"PYTHONPATH": on_path(site), "CLOCK_OFFSET_FILE": str(file)}))
    runners[1].wait_for_log("5s behind the store", 40)
    runners[2].wait_for_log("1m30s behind the store", 40)
    fleet.wait_for_runners(3)
    assert "skew" not in runners[0].log
    for count, offset in enumerate((-120, TEN_YEARS, 0), 1):
        files[0].write_text(str(offset))
        wait_until(lambda count=count: runners[0].log.count("Clock skew") == count)
    assert "ahead of the store" in runners[0].log
    fleet.next_start("a")
    fleet.stop_all()
    for name in "abcdef":
        fleet.assert_once_and_in_turn(name)
        fleet.assert_every_tick_accounted_for(name)
        assert all(entry.started_at >= entry.scheduled_at for entry in fleet.app.history(name))
        assert fleet.record(f"job:{name}").last_tick <= time.time() * 1000


def test_a_run_outlives_steps_of_the_stores_clock(caplog):
    app, started, finish = App("memory://"), threading.Event(), threading.Event()

    def long(ctx):
        started.set()
        while not finish.wait(0.05):
            ctx.signal.raise_if_aborted()

    app.add_job("long", "@manual", long, lease=3)
    with time_machine.travel(datetime.now(UTC)) as clock, app.running(grace=0):
        wait_until(lambda: app.store.read(["job:long"])[1][0])
        app.trigger("long")
        assert started.wait(10)
        clock.shift(-60)
        time.sleep(3)  # One lease.
        clock.shift(3600)
        wait_until(lambda: "leapt ahead" in caplog.text)
        finish.set()
        assert wait_until(lambda: app.status("long").jobs[0].last_run).status == "ok"
