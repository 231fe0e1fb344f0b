"""A store that comes back empty or stale, loses keys, or holds something unreadable."""

import shutil
import signal

from cronkit.stores import FORMAT
from tests.faults.rig import DATA_LOST, ROWS, STORE_DOWN, Rig, assert_asleep
from tests.support import wait_until
from tests.support.redis import RedisServer

TASK = """
@app.task("once", lease=3)
def once(ctx):
    mark("start", ctx)
"""


def test_five_restarts_of_redis_under_a_run(tmp_path):
    data, backup = tmp_path / "data", tmp_path / "backup"
    data.mkdir()
    with (
        RedisServer(tmp_path / "redis", "--appendonly", "yes", "--dir", data) as server,
        Rig(tmp_path, server.url) as fleet,
    ):

        def intact():
            shutil.copytree(data, backup, dirs_exist_ok=True)

        def stale():
            shutil.rmtree(data)
            shutil.copytree(backup, data)

        def empty():
            shutil.rmtree(data)
            data.mkdir()

        fleet.write("ticker(lease=2, catch_up='all')\napp.add_job('long', '@every 1s', work, lease=20)")
        runners = [fleet.start(), fleet.start()]
        fleet.wait_for_runners(2)
        fleet.wait_for(1, "start", name="long")
        for damage in (intact, stale, empty, intact, stale):
            fleet.next_start()
            losses = [runner.log.count(DATA_LOST) for runner in runners]
            server.stop()
            damage()
            server.start()
            fleet.next_start()
            noticed = [runner.log.count(DATA_LOST) > before for runner, before in zip(runners, losses, strict=True)]
            assert any(noticed) == (damage is not intact)
            assert len(fleet.marks("start", name="long")) == 1
        fleet.release("long")
        assert fleet.wait_for_result("long").status == "ok"
        fleet.stop_all()
        fleet.assert_once_and_in_turn()
        fleet.assert_once_and_in_turn("long")


def test_a_stale_snapshot_repeats_no_task_even_if_others_write_first(fleet, redis_server, proxy):
    fleet.write(TASK)
    runner = fleet.start("--url", proxy.url)
    fleet.wait_for_runners(1)
    proxy.cut()
    task = fleet.app.tasks.add("once")
    redis_server.call("SAVE")
    proxy.heal()
    wait_until(lambda: fleet.app.tasks.get(task).status == "ok", 30)
    proxy.cut()
    redis_server.restart()
    assert fleet.app.tasks.get(task).status == "pending"
    for _ in range(50):
        fleet.app.tasks.add("another", delay="1d")
    proxy.heal()
    runner.wait_for_log(DATA_LOST)
    wait_until(lambda: fleet.app.tasks.get(task).status == "ok")
    assert len(fleet.marks("start")) == 1


def test_each_key_deleted_in_turn(fleet, redis_server):
    fleet.write("ticker(lease=2)" + TASK)
    runner = fleet.start()
    fleet.wait_for(2, "start")
    keys = sorted(redis_server.call("KEYS", "*"), key=lambda key: key == ROWS)
    assert len(keys) == 4
    for key in keys:
        task = fleet.app.tasks.add("once", delay=1 if key != ROWS else "1d")
        assert redis_server.call("DEL", key) == 1
        if key == ROWS:
            runner.wait_for_log("Stored tasks and history are lost")
        else:
            wait_until(lambda task=task: fleet.app.tasks.get(task).status == "ok", 30)
            assert DATA_LOST not in runner.log
        fleet.next_start()
        assert [job.state != "inactive" for job in fleet.app.status().jobs] == [True]
    fleet.assert_once_and_in_turn()


def test_a_full_redis_under_each_policy(fleet, redis_server):
    fleet.write("ticker(lease=2)")
    redis_server.call("CONFIG", "SET", "maxmemory", "1gb")
    redis_server.call("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
    runner = fleet.start()
    runner.wait_for_log("maxmemory-policy is allkeys-lru")
    fleet.next_start()
    volatile = ["volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl"]
    for policy in ["noeviction", *volatile, "allkeys-lru", "allkeys-lfu", "allkeys-random"]:
        outages, losses = runner.log.count(STORE_DOWN), runner.log.count(DATA_LOST)
        redis_server.call("CONFIG", "SET", "maxmemory-policy", policy)
        redis_server.call("CONFIG", "SET", "maxmemory", "1")
        wait_until(lambda outages=outages: runner.log.count(STORE_DOWN) > outages)
        redis_server.call("CONFIG", "SET", "maxmemory", "1gb")
        fleet.next_start()
        assert (runner.log.count(DATA_LOST) > losses) == policy.startswith("allkeys")
    assert "maxmemory" in next(line for line in runner.log.splitlines() if STORE_DOWN in line)
    fleet.assert_once_and_in_turn()


def test_a_remembered_plan_is_disputed_again_after_a_restore(fleet, redis_server):
    fleet.write("ticker(schedule=os.environ['SCHEDULE'])")
    old = fleet.start(env={"SCHEDULE": "@every 1s"})
    fleet.wait_for(2, "start")
    old.signal_all(signal.SIGSTOP)
    redis_server.call("FLUSHALL")
    fleet.start(env={"SCHEDULE": "@every 1h"})
    wait_until(lambda: fleet.job("tick"), 30)
    old.signal_all(signal.SIGCONT)
    old.wait_for_log(DATA_LOST)
    wait_until(lambda: (job := fleet.job("tick")).last_success_at and job.schedule == "@every 1h")


def test_damaged_records_are_reported_and_kept_and_harm_nothing_else(fleet):
    fleet.write("""
        ticker()
        ticker("broken")
        app.add_job("neighbour", "@manual", work, lease=10)

        @cron("running", "@manual", lease=10)
        def running(ctx):
            mark("start", ctx)
            ctx.signal.wait(600)
            mark("end", ctx)

        @app.task("once", concurrency=1)
        def once(ctx):
            mark("start", ctx)
    """)
    tasks = fleet.app.tasks.add_many([{"name": "once"}] * 21)
    keys = [f"task:{task}" for task in tasks[:-1]]
    for key in keys:
        fleet.damage(key)
    runners = [fleet.start()]
    for name in ("neighbour", "running"):
        fleet.trigger(name)
        fleet.wait_for(1, "start", name=name)
    runners.append(fleet.start())
    fleet.wait_for_runners(2)
    keys += ["job:broken", "job:running"]
    for key in keys[-2:]:
        fleet.damage(key)
    rows = [fleet.row(key) for key in keys]
    for runner in runners:
        runner.wait_for_log("'job:broken' cannot be read")
        runner.wait_for_log(f"{keys[0]!r} cannot be read")
    fleet.wait_for(1, "end", name="running")
    assert_asleep(*runners)
    fleet.next_start()
    fleet.release("neighbour")
    assert fleet.wait_for_result("neighbour").status == "ok"
    assert len(fleet.marks("start", name="once")) == 1
    assert [fleet.row(key) for key in keys] == rows
    assert [runner.log.count("'job:broken' cannot be read") for runner in runners] == [1, 1]
    assert fleet.cli("status", "--check").returncode == 1


def test_a_store_of_a_newer_format_is_refused_and_left_untouched(fleet, redis_server):
    def dump():
        with redis_server.client() as client:
            return {key: client.dump(key) for key in client.scan_iter()}

    fleet.write("ticker()")
    running = fleet.start("--grace", "1s")
    fleet.wait_for_result("tick")
    redis_server.call("HSET", ROWS, "\0format", FORMAT + 1)
    before = dump()
    running.wait_for_log(STORE_DOWN)
    for command in (["run", "jobs:app"], ["status"]):
        result = fleet.cli(*command)
        assert result.returncode != 0 and "format" in result.stderr and "Traceback" not in result.stderr
    assert running.stop() == 0
    assert dump() == before
