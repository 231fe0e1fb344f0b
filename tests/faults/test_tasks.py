"""Stored tasks through deploys, restarts and large backlogs."""

import time

import psutil

from tests.faults.rig import assert_asleep
from tests.support import wait_until

HANDLER = """
@app.task("remind")
def remind(ctx):
    mark("start", ctx)
"""


def test_a_task_waits_for_its_handler_which_may_come_back_in_another_module(fleet):
    fleet.write("ticker()")
    fleet.write(HANDLER, module="moved")
    task = fleet.app.tasks.add("remind")
    fleet.start()
    fleet.wait_for(2, "start")
    waiting = fleet.app.tasks.get(task)
    assert (waiting.status, waiting.has_runner, waiting.attempts) == ("pending", False, [])
    fleet.start(target="moved:app")
    wait_until(lambda: fleet.app.tasks.get(task).status == "ok", 30)
    assert len(fleet.marks(name="remind")) == 1


def test_a_task_that_comes_due_while_each_runner_restarts_runs_once_and_not_early(fleet):
    fleet.write(HANDLER)
    runners = [fleet.start(), fleet.start()]
    fleet.wait_for_runners(2)
    task = fleet.app.tasks.add("remind", delay=3)
    due = fleet.app.tasks.get(task).next_run_at.timestamp()
    runners[0].kill()
    fleet.start().wait_for_log("Task handlers")
    assert runners[1].stop() == 0
    fleet.start().wait_for_log("Task handlers")
    wait_until(lambda: fleet.app.tasks.get(task).status == "ok", 30)
    fleet.stop_all()
    (mark,) = fleet.marks()
    assert mark.at >= due


def test_far_off_tasks_and_their_edits_cost_a_runner_nothing(fleet):
    fleet.write("ticker()" + HANDLER)
    process = psutil.Process(fleet.start().process.pid)
    fleet.next_start()
    memory = process.memory_info().rss
    fleet.app.tasks.add_many([{"name": "remind", "delay": "30d"}] * 100_000)
    first, edits = fleet.next_start(), 0
    while fleet.marks()[-1].tick < first.tick + 4:
        fleet.app.tasks.add("remind", delay="20d", key=str(edits % 5))
        edits += 1
        time.sleep(0.1)
    assert [mark.tick - first.tick for mark in fleet.marks() if mark.tick >= first.tick][:5] == [0, 1, 2, 3, 4]
    assert process.memory_info().rss - memory < 5_000_000
    assert not fleet.marks(name="remind")


def test_a_runner_sleeps_while_work_is_paused_paced_blocked_or_draining(fleet):
    fleet.write("""
        ticker("paused")
        ticker("crowded")
        app.add_job("hog", "@manual", work)
        app.task("busy", pace=(1, 1))(work)
        app.task("limited", concurrency=1)(work)

        @app.task("waiting", pace=("1h", "1h"))
        def waiting(ctx):
            mark("start", ctx)
    """)
    fleet.app.tasks.add_many([{"name": name} for name in ("busy", "limited", "waiting")] * 3)
    roomy = fleet.start("--only", "paused", "--only", "busy", "--only", "limited", "--only", "waiting")
    full = fleet.start("--only", "hog", "--only", "crowded", "--concurrency", "1")
    fleet.trigger("hog")
    for name in ("hog", "busy", "limited", "waiting", "paused"):
        fleet.wait_for(1, "start", 60, name=name)
    fleet.app.pause("paused")
    wait_until(lambda: fleet.job("paused").skipped)
    starts = fleet.marks("start")
    assert_asleep(roomy, full)
    for runner in (roomy, full):
        runner.process.terminate()
        runner.wait_for_log("Stopping")
    assert_asleep(roomy, full)
    assert fleet.marks("start") == starts
    assert [len(fleet.marks("start", name=name)) for name in ("busy", "limited", "waiting")] == [1, 1, 1]


def test_a_paced_task_that_outlives_a_flush_still_has_the_queue_to_itself(fleet, redis_server):
    fleet.write("""
        @app.task("visit", pace=(0, 0), lease=3)
        def visit(ctx, seconds):
            mark("start", ctx)
            time.sleep(seconds)
            mark("end", ctx)
    """)
    fleet.start(), fleet.start()
    fleet.wait_for_runners(2)
    fleet.app.tasks.add("visit", args={"seconds": 5})
    fleet.wait_for(1, "start")
    redis_server.call("FLUSHALL")
    fleet.app.tasks.add("visit", args={"seconds": 0})
    fleet.wait_for(2, "end")
    assert [mark.what for mark in fleet.marks()] == ["start", "end", "start", "end"]
