"""From format 1, with the released code itself, taken from git."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cronkit import App, StoreUnavailable
from cronkit.storage import migration
from tests.faults.rig import Rig
from tests.support import wait_until

RELEASED = "c7a5bf5"
OLD = [sys.executable, "-m", "cronkit"]
APP = """
ticker()
app.add_job("long", "@manual", work, lease=int(os.environ.get("LEASE", 10)))

@cron("billing", "0 2 1 1 *", tz="Europe/Paris")
def billing():
    print("charging Zoë")
    assert not os.path.exists("declined")

@app.task("remind", backoff=[])
def remind(ctx, user):
    mark("remind", run_id=ctx.run_id, user=user)
    assert user != "failing"
    return user
"""
FILL = """
import os, time
from datetime import UTC, datetime
from jobs import app

app.run_due()
app.pause("tick")
app.tasks.add("remind", args={"user": "done"}, key="done", tags={"team": "a"})
app.tasks.add("remind", args={"user": "later"}, key="later", tags={"team": ["a", "b"]}, delay="30d")
app.tasks.add("remind", args={"user": "failing"}, key="failing", cron="@every 1s")
time.sleep(1)
for year in (2020, 2021, 2019):
    open("declined", "w").close() if year > 2019 else os.remove("declined")
    app.trigger("billing", scheduled_at=datetime(year, 1, 1, 1, tzinfo=UTC))
    app.run_due()
"""
READINGS = [["status"], ["history", "billing"], ["logs", "billing"], ["tasks", "list", "--tag", "team=a"]]


@pytest.fixture(scope="session")
def old_env(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.run(
        ["git", "archive", RELEASED, "cronkit"], cwd=Path(__file__).parents[2], capture_output=True
    )
    if archive.returncode and not os.environ.get("CI"):
        pytest.skip("the project's git history is not here")
    subprocess.run(["tar", "x"], cwd=folder, input=archive.stdout, check=True)
    return {"PYTHONPATH": str(folder)}


@pytest.fixture(params=["redis", "sqlite", "postgresql", "mysql"])
def every_fleet(request, tmp_path):
    name = request.param
    url = request.getfixturevalue("redis_server").url if name == "redis" else request.getfixturevalue(f"{name}_url")
    with Rig(tmp_path, url) as rig:
        yield rig


def run_old(fleet, old_env, *command):
    return subprocess.run(command, cwd=fleet.folder, env=fleet.env | old_env, capture_output=True, text=True)


def contains(new, old):
    """Keys may be added."""
    if isinstance(old, dict):
        return all(contains(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(contains, new, old))
    return new == old


class Killed(BaseException):
    pass


class DiesAfter:
    """A store whose process is killed after so many calls."""

    def __init__(self, store, calls):
        self._store, self._calls = store, calls

    def __getattr__(self, name):
        self._calls -= 1
        if self._calls < 0:
            raise Killed
        return getattr(self._store, name)


def test_all_of_it_opens_before_and_after_however_often_the_migration_is_killed(every_fleet, old_env):
    fleet, app = every_fleet, every_fleet.app
    fleet.write(APP)
    assert run_old(fleet, old_env, sys.executable, "-c", FILL).returncode == 0
    before = [json.loads(run_old(fleet, old_env, *OLD, *args, "--json").stdout) for args in READINGS]
    keys = "name", "schedule", "tz", "paused", "last_run", "last_success_at", "skipped", "next_run_at"
    before[0] = {"jobs": [{key: job[key] for key in keys} for job in before[0]["jobs"]]}
    assert all(before) and contains([fleet.json(*args) for args in READINGS], before)
    added = app.tasks.add("remind", args={"user": "new client"}, delay="30d")
    assert added in run_old(fleet, old_env, *OLD, "tasks", "list").stdout, "only a runner changes the format"

    for calls in range(100):
        try:
            migration.migrate(DiesAfter(app.store, calls))
            break
        except Killed:
            continue
    assert 10 < calls < 99
    assert contains([fleet.json(*args) for args in READINGS], before)
    billing, (remind,) = fleet.job("billing"), app.status().tasks
    assert (billing.failure.scheduled_at.year, billing.consecutive_failures, remind.failing) == (2021, 2, 1)
    assert app.tasks.get("remind", "later").tags == {"team": ["a", "b"]}
    refused = run_old(fleet, old_env, *OLD, "run", "jobs", "--once")
    assert refused.returncode == 1 and "Upgrade cronkit" in refused.stderr


def test_several_may_migrate_at_once(any_fleet, old_env):
    any_fleet.write(APP)
    assert run_old(any_fleet, old_env, sys.executable, "-c", FILL).returncode == 0
    stores = [App(any_fleet.url).store for _ in range(6)]
    with ThreadPoolExecutor(len(stores)) as threads:
        list(threads.map(migration.migrate, stores))
    for store in stores:
        store.close()
    assert any_fleet.job("billing").consecutive_failures == 2


def test_new_runners_wait_healthy_for_the_old_one_and_nothing_repeats_or_is_cut_short(any_fleet, old_env):
    fleet = any_fleet
    fleet.write(APP)
    old = fleet.spawn([*OLD, "run", "jobs"], old_env)
    fleet.trigger("long")
    fleet.wait_for(1, "start", name="long")
    new = [fleet.start(), fleet.start()]
    for runner in new:
        runner.wait_for_log(f"older runners have exited: {os.uname().nodename} (pid {old.process.pid})")
    assert fleet.cli("health").returncode == 0
    with pytest.raises(StoreUnavailable, match="older cronkit"):
        fleet.app.run_due()
    fleet.finished(fleet.app.tasks.add("remind", args={"user": "meanwhile"}))
    old.process.terminate()
    time.sleep(1)
    assert {mark.runner for mark in fleet.marks()} == {old.name}
    fleet.release("long")
    assert old.process.wait(30) == 0
    assert fleet.next_start().runner != old.name
    assert fleet.job("long").last_run.status == "ok"
    fleet.stop_all()
    fleet.assert_once_and_in_turn()
    fleet.assert_every_tick_accounted_for()


def test_it_waits_for_the_lease_of_an_old_runner_that_is_only_cut_off(fleet, proxy, old_env):
    fleet.write(APP)
    old = fleet.spawn([*OLD, "run", "jobs", "--url", proxy.url], old_env | {"LEASE": "120"})
    fleet.trigger("long")
    fleet.wait_for(1, "start", name="long")
    proxy.cut()
    wait_until(lambda: not fleet.app.status().runners, 20)
    new = fleet.start()
    new.wait_for_log("lease on 'long' has ended")
    proxy.heal()
    fleet.release("long")
    assert fleet.wait_for_result("long").status == "ok"
    assert old.stop() == 0
    new.wait_for_log("The store is upgraded")
