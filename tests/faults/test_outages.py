"""A store that is down, cut off, read-only or locked, and has lost nothing."""

import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

from tests.faults.rig import DATA_LOST, STORE_DOWN, Rig, assert_asleep
from tests.support import free_port, wait_until


def assert_resumes_in_time(fleet):
    """The job has a tick waiting, so the time is all the runner's."""
    back = time.time()
    assert fleet.next_start().at - back < 3


def test_runners_wait_for_a_store_that_is_down_and_resume_with_it(fleet, redis_server):
    fleet.write("ticker()")
    redis_server.stop()
    runners = [fleet.start(), fleet.start()]
    for runner in runners:
        runner.wait_for_log(STORE_DOWN)
    assert fleet.cli("health").returncode == 0
    assert_asleep(*runners)
    assert not fleet.marks()
    redis_server.start()
    assert_resumes_in_time(fleet)
    fleet.next_start()
    fleet.stop_all()
    for runner in runners:
        assert runner.log.count(STORE_DOWN) == 1
        assert "Traceback" not in runner.log and DATA_LOST not in runner.log
    assert fleet.job("tick").missed == 0, "a new job has no past ticks"
    fleet.assert_once_and_in_turn()


def test_a_primary_that_becomes_a_replica(fleet, redis_server):
    fleet.write("ticker()")
    runner = fleet.start()
    fleet.next_start()
    redis_server.call("REPLICAOF", "127.0.0.1", free_port())
    runner.wait_for_log(STORE_DOWN)
    starts = fleet.marks()
    assert_asleep(runner)
    assert fleet.marks() == starts
    redis_server.call("REPLICAOF", "NO", "ONE")
    assert_resumes_in_time(fleet)
    fleet.stop_all()
    fleet.assert_once_and_in_turn()
    fleet.assert_every_tick_accounted_for()


def test_a_cut_at_each_command_of_a_tick_costs_no_run_and_repeats_none(fleet, proxy):
    fleet.write("ticker(catch_up='all')")
    runner = fleet.start("--url", proxy.url)

    def caught_up():
        record = fleet.record("job:tick")
        return not record.run and not record.due_ticks and record.next_tick > time.time() * 1000 + 50

    fleet.next_start()
    # A tick is a claim and a result, each followed by the listener's next wait.
    for number in range(1, 5):
        for applied in (False, True):
            wait_until(caught_up, 30)
            proxy.drop_at(number, applied=applied)
            assert proxy.dropped.wait(10)
            fleet.next_start()
    fleet.stop_all()
    assert DATA_LOST not in runner.log
    assert {(entry.status, entry.attempt) for entry in fleet.app.history("tick") if entry.attempt} == {("ok", 1)}
    assert runner.log.count("tick ok in") == len(fleet.marks("start"))
    fleet.assert_once_and_in_turn()
    fleet.assert_every_tick_accounted_for()


def test_a_long_lease_outlives_a_partition_that_ends_a_short_one(fleet, proxy):
    fleet.write("""
        ticker()
        app.add_job("nightly", "0 2 * * *", work)
        app.add_job("short", "@manual", work, lease=3)
    """)
    runner = fleet.start("--url", proxy.url)
    for name in ("nightly", "short"):
        fleet.trigger(name)
    (short,) = fleet.wait_for(1, "start", name="short")
    fleet.wait_for(1, "start", name="nightly")
    fleet.app.pause("nightly")
    fleet.app.resume("nightly")
    running = fleet.job("nightly").running
    assert (running.lease_ends_at - running.started_at).total_seconds() >= 300
    fleet.next_start()
    wait_until(lambda: not fleet.job("tick").running)
    proxy.blackhole()
    wait_until(lambda: short.pid not in [process.pid for process in runner.family()])
    runner.wait_for_log(STORE_DOWN)
    fleet.release("nightly")
    fleet.wait_for(1, "end", name="nightly")
    assert_asleep(runner)
    proxy.heal()
    assert_resumes_in_time(fleet)
    assert (fleet.wait_for_result("nightly").status, fleet.wait_for_result("short").status) == ("ok", "lost")
    assert not fleet.marks("end", name="short")


def test_shutdown_keeps_its_time_with_the_store_blackholed(fleet, proxy):
    fleet.write("app.add_job('nightly', '0 2 * * *', work)")
    runner = fleet.start("--url", proxy.url, "--grace", "1s")
    fleet.trigger("nightly")
    fleet.wait_for(1, "start")
    family = runner.family()
    proxy.blackhole()
    assert runner.stop(timeout=1 + 8) == 0
    assert "could not be stored" in runner.log
    wait_until(lambda: not any(one.is_running() and one.status() != "zombie" for one in family), 2)


def test_a_claim_whose_reply_was_lost_is_handed_back_even_during_a_shutdown(fleet, proxy):
    fleet.write("app.add_job('nightly', '0 2 * * *', work)")
    runner = fleet.start("--url", proxy.url)
    fleet.wait_for_runners(1)
    proxy.delay(0.5)
    fleet.trigger("nightly")
    wait_until(lambda: fleet.job("nightly").running, 30)
    proxy.cut()
    runner.wait_for_log(STORE_DOWN)
    runner.process.terminate()
    with suppress(subprocess.TimeoutExpired):
        runner.process.wait(1)
    proxy.heal()
    assert runner.process.wait(30) == 0
    assert not fleet.marks() and not fleet.job("nightly").running


FROZEN_WRITER = """
import os, signal, sqlite3
connection = sqlite3.connect("cronkit.db", timeout=30)
connection.execute("BEGIN IMMEDIATE")
connection.execute("CREATE TABLE half_done (x)")
print("writing", flush=True)
os.kill(os.getpid(), signal.SIGSTOP)
"""


def test_a_sqlite_file_that_is_locked_or_whose_writer_is_frozen(tmp_path, sqlite_url):
    with Rig(tmp_path, sqlite_url) as fleet:
        fleet.write("ticker()\napp.add_job('nightly', '0 2 * * *', work)")
        runner = fleet.start()
        fleet.trigger("nightly")
        fleet.wait_for(1, "start", name="nightly")
        with closing(sqlite3.connect(tmp_path / "cronkit.db", timeout=30)) as other:
            other.execute("BEGIN EXCLUSIVE")
            time.sleep(1.5)
        assert_resumes_in_time(fleet)
        assert STORE_DOWN not in runner.log

        writer = fleet.spawn([sys.executable, "-c", FROZEN_WRITER])
        writer.wait_for_log("writing")
        runner.wait_for_log(STORE_DOWN)
        fleet.release("nightly")
        starts = fleet.marks("start")
        time.sleep(2)  # For probes to pile up.
        assert_asleep(runner, share=0.4)  # Three probes poll for the lock, which takes a slow machine up to 0.2.
        assert fleet.marks("start") == starts
        assert fleet.job("nightly").running, "reads go on"
        writer.process.send_signal(signal.SIGKILL)
        assert_resumes_in_time(fleet)
        assert fleet.wait_for_result("nightly").status == "ok"
        writer.kill()
        fleet.stop_all()
        fleet.assert_once_and_in_turn()
        fleet.assert_every_tick_accounted_for()
