"""Mixed versions, downtime, and what is forgotten in time."""

import signal
import time

from msgspec.structs import replace

from cronkit.durations import DAY, MINUTE
from tests.support import wait_until

VERSIONS = """
if os.environ["VERSION"] == "1":
    ticker("shared", "@every 1s")
    ticker("old")
else:
    ticker("shared", "@every 2s")
    ticker("new")
"""


def start(fleet, version, *options):
    return fleet.start(*options, env={"VERSION": str(version)})


def wait_for_schedule(fleet, schedule, timeout=30):
    wait_until(lambda: (job := fleet.job("shared")) and job.schedule == schedule, timeout)


def test_a_rolling_deploy_and_its_rollback(fleet):
    fleet.write(VERSIONS)
    first = start(fleet, 1)
    wait_for_schedule(fleet, "@every 1s")
    second = start(fleet, 2)
    wait_for_schedule(fleet, "@every 2s")
    wait_until(lambda: fleet.job("old").dropped_at)
    fleet.next_start("old")
    assert first.stop() == 0
    old = fleet.job("old")
    assert (old.state, old.next_run_at, old.overdue) == ("inactive", None, False)
    assert fleet.next_start("shared").tick % 2 == 0

    start(fleet, 1)
    wait_for_schedule(fleet, "@every 1s")
    wait_until(lambda: fleet.job("new").dropped_at and not fleet.job("old").dropped_at)
    fleet.next_start("old")
    assert second.stop() == 0
    assert fleet.job("new").state == "inactive"
    assert second.name not in {mark.runner for mark in fleet.marks(name="old")}
    assert {mark.runner for mark in fleet.marks(name="new")} == {second.name}
    for name in ("shared", "old"):
        fleet.assert_once_and_in_turn(name)


def test_an_older_runner_takes_over_while_the_newer_is_silent_and_no_longer(fleet):
    fleet.write(VERSIONS)
    first = start(fleet, 1)
    wait_for_schedule(fleet, "@every 1s")
    second = start(fleet, 2)
    wait_until(lambda: fleet.job("old").dropped_at, 30)
    second.signal_all(signal.SIGSTOP)
    frozen = time.monotonic()
    wait_for_schedule(fleet, "@every 1s")
    assert time.monotonic() - frozen > 5, "live until it has been silent for 10 s"
    wait_until(lambda: not fleet.job("old").dropped_at)
    new = fleet.job("new")
    assert (new.state, new.dropped_at) == ("inactive", None)
    second.signal_all(signal.SIGCONT)
    wait_for_schedule(fleet, "@every 2s")
    assert first.stop() == 0
    wait_until(lambda: fleet.job("old").dropped_at)


def test_a_loss_of_data_in_mid_deploy_does_not_bring_the_old_schedule_back(fleet, redis_server, proxy):
    fleet.write(VERSIONS.replace("@every 2s", "@yearly"))
    first = start(fleet, 1)
    wait_for_schedule(fleet, "@every 1s")
    start(fleet, 2, "--url", proxy.url)
    wait_for_schedule(fleet, "@yearly")
    fleet.next_start("old")
    changes = fleet.record("job:shared").changes
    proxy.cut()
    redis_server.restart()
    first.wait_for_log("The store is back")
    time.sleep(2)  # The newer runner is slower to reconnect.
    proxy.heal()
    fleet.wait_for_runners(2)
    assert fleet.job("shared").schedule == "@yearly"
    assert fleet.record("job:shared").changes <= changes + 2, "a restore by each, and no change of plan"


def test_two_weeks_of_downtime(fleet):
    fleet.write("""
        for name in ("minutely", "paused", "forgotten", "dropped", "foreign"):
            if name in os.environ["JOBS"]:
                ticker(name, "@yearly" if name in ("forgotten", "dropped", "foreign") else "* * * * *")
        ticker("edited", os.environ["EDITED"])

        @app.task("once")
        def once(): ...
    """)
    tasks = fleet.app.tasks.add_many([{"name": "once"}] * 2)
    fleet.start(env={"JOBS": "minutely paused forgotten dropped foreign", "EDITED": "@yearly"})
    wait_until(lambda: fleet.app.tasks.count(status="ok") == 2, 30)
    fleet.stop_all()
    now = int(time.time() * 1000)
    then, before = now // MINUTE * MINUTE - 14 * DAY, len(fleet.marks())
    for name in ("minutely", "paused", "edited"):
        fleet.edit(f"job:{name}", next_tick=then, last_tick=0, missed=0, paused=name == "paused")
    fleet.edit("job:forgotten", dropped=now - 8 * DAY)
    fleet.edit("job:dropped", dropped=now - 6 * DAY)
    fleet.edit("job:foreign", app="another")
    for task, days in zip(tasks, (8, 6), strict=True):
        fleet.edit(f"task:{task}", task=replace(fleet.record(f"task:{task}").task, ended=now - days * DAY))
    fleet.app.resume("paused")

    fleet.start(env={"JOBS": "minutely paused", "EDITED": "0 0 29 2 *"})
    wait_until(lambda: not fleet.job("forgotten") and fleet.app.tasks.count() == 1, 30)
    wait_until(lambda: {"minutely", "edited"} <= {mark.name for mark in fleet.marks()[before:]}, 30)
    fleet.stop_all()
    ticks = {
        name: [mark.tick * 1000 for mark in fleet.marks()[before:] if mark.name == name]
        for name in ("minutely", "paused", "edited")
    }
    assert ticks["minutely"][0] > now - MINUTE
    assert fleet.job("minutely").missed == (ticks["minutely"][0] - then) / MINUTE
    assert all(tick > now for tick in ticks["paused"]) and fleet.job("paused").skipped > 14 * 24 * 60
    assert len(ticks["edited"]) == 1, "an edit keeps the tick that was due, and adds no past ones"
    assert fleet.job("dropped").dropped_at and not fleet.job("foreign").dropped_at
    assert fleet.app.tasks.get(tasks[1]).status == "ok"
