"""Several runners on one sound store, and what happens when one is lost."""

import random
import signal
import time
from collections import Counter

from tests.support import wait_until


def test_a_job_runs_again_within_11s_of_its_runner_being_killed_frozen_or_cut_off(fleet, proxy):
    fleet.write("""
        for name in ("killed", "frozen", "cut"):
            app.add_job(name, "@every 1s", work)

        @app.on("failure")
        def failed(event):
            mark("failure")
    """)
    killed, frozen = fleet.start("--only", "killed"), fleet.start("--only", "frozen")
    cut = fleet.start("--only", "cut", "--url", proxy.url)
    fleet.wait_for(3, "start", 60)
    standby = fleet.start()
    fleet.wait_for_runners(4)
    struck = {}
    for name, strike in ("killed", killed.process.kill), ("cut", proxy.blackhole):
        strike()
        struck[name] = time.time()
    frozen.signal_all(signal.SIGSTOP)
    struck["frozen"] = time.time()

    for second in fleet.wait_for(3, "start", runner=standby.name):
        assert second.at - struck[second.name] < 11
        first = fleet.marks("start", name=second.name)[0]
        assert second.tick > first.tick + 5, "the newest of the ticks since its last renewal"
        standby.wait_for_log(f"To rerun it: cronkit trigger {second.name} --for")
    fleet.wait_for(3, "failure", runner=standby.name)
    assert fleet.cli("status", "--check").returncode == 1

    frozen.signal_all(signal.SIGCONT)
    proxy.heal()
    cut.wait_for_log("The store is back")
    assert (frozen.stop(), cut.stop()) == (0, 0)
    for name in struck:
        job = fleet.job(name)
        assert (job.state, job.last_run.status) == ("running", "lost")
        assert f":{standby.process.pid}:" in job.running.runner
        assert job.missed > 0
        assert [entry.status for entry in fleet.app.history(name) if entry.attempt] == ["lost"]
        fleet.assert_once_and_in_turn(name)


def test_three_replicas_share_the_work_and_never_overlap_a_job_that_outlasts_its_lease(any_fleet):
    fleet = any_fleet
    fleet.write("""
        app.add_job("long", "@every 1s", work, args={"seconds": 4}, lease=3)
        for number in range(30):
            ticker(f"tick{number}")
    """)
    runners = [fleet.start() for _ in range(3)]
    fleet.wait_for_runners(3)
    together = time.time()
    fleet.wait_for(len(fleet.marks("end")) + 1, "end")
    fleet.next_start("long")

    def shares():
        return Counter(mark.runner for mark in fleet.marks("start") if mark.tick > together)

    wait_until(lambda: min(shares()[runner.name] for runner in runners) > shares().total() / 10, 30)
    fleet.release("long")
    fleet.stop_all()
    assert fleet.job("long").skipped >= 3
    assert {entry.status for entry in fleet.app.history("long") if entry.attempt} == {"ok"}
    for name in ["long", *(f"tick{number}" for number in range(30))]:
        fleet.assert_once_and_in_turn(name)
        fleet.assert_every_tick_accounted_for(name)


def test_runners_started_together_and_killed_at_random_keep_one_schedule(fleet):
    fleet.write("ticker(lease=2)")
    chance = random.Random(1)
    for _ in range(2):
        runners = [fleet.start() for _ in range(4)]
        fleet.next_start(timeout=60)
        for runner in chance.sample(runners, 4):
            time.sleep(chance.random() / 2)
            runner.kill()
    fleet.start()
    fleet.next_start()
    fleet.stop_all()
    assert [job["name"] for job in fleet.json("status")["jobs"]] == ["tick"]
    fleet.assert_once_and_in_turn()
    fleet.assert_every_tick_accounted_for()


def test_a_retry_survives_a_restart_and_goes_to_another_runner(fleet):
    fleet.write("""
        @cron("flaky", "@manual", backoff=[3])
        def flaky(ctx):
            mark("start", ctx)
            assert ctx.attempt > 1
    """)
    first = fleet.start()
    fleet.trigger("flaky")
    wait_until(lambda: fleet.job("flaky").state == "retrying", 30)
    first.kill()
    second = fleet.start()
    one, two = fleet.wait_for(2, "start")
    assert (two.runner, two.attempt, two.tick) == (second.name, 2, one.tick)
    assert two.at - one.at >= 3
