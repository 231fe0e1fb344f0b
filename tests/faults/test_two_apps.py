"""Two services in one namespace, and the deploys that must not be taken for that."""

import threading
import time
from contextlib import contextmanager

import pytest

from tests.support import wait_until
from tests.support.fleet import PRELUDE

SERVICE = """
@cron("cleanup", "{schedule}")
def cleanup(ctx):
    mark("cleanup", ctx, service="{name}")

@app.task("send_email")
def send_email():
    mark("email", service="{name}")

app.add_job("{own}", "@yearly", lambda: None)
"""


def write(fleet, folder, name, schedule, *, own=None, project=None, module="jobs"):
    (path := fleet.folder / folder).mkdir(exist_ok=True)
    (path / f"{module}.py").write_text(PRELUDE + SERVICE.format(name=name, schedule=schedule, own=own or name))
    if project:
        (path / "pyproject.toml").write_text(f'[project]\nname = "{project}"\n')
    return f"{folder}/{module}.py"


@pytest.mark.parametrize("told_by", ["project", "module", "code"])
@pytest.mark.parametrize("schedules", [("@yearly", "@every 1s"), ("@every 1s", "@yearly")])
def test_the_first_service_keeps_its_jobs_and_tasks_and_both_say_so(fleet, told_by, schedules):
    shop, media = (
        write(fleet, name, name, schedule, **{told_by: name} if told_by != "code" else {})
        for name, schedule in zip(["shop", "media"], schedules, strict=True)
    )
    first, second = fleet.ready(target=shop), fleet.ready(target=media)
    for runner in (first, second):
        runner.wait_for_log("own namespace, with")
        assert any("ERROR" in line and "namespace" in line for line in runner.log.splitlines())
    fleet.app.tasks.add_many([{"name": "send_email"}] * 50)
    fleet.wait_for(50, "email")
    time.sleep(1.5)
    check = fleet.cli("status", "--check")
    assert check.returncode == 1 and "two apps in one namespace (cleanup, send_email)" in check.stderr
    assert fleet.job("cleanup").schedule == schedules[0]
    assert bool(fleet.marks("cleanup")) == (schedules[0] == "@every 1s")

    assert first.stop() == 0
    task = fleet.app.tasks.add("send_email")
    time.sleep(1)
    assert fleet.app.tasks.get(task).status == "pending" and not fleet.app.status().ok
    assert [job.name for job in fleet.app.status().jobs if job.dropped_at] == []
    fleet.start(target=shop)
    fleet.finished(task)
    assert {mark.service for mark in fleet.marks()} == {"shop"}


def test_two_services_that_run_once_by_turns_clash_and_neither_runs_on_the_others_schedule(fleet):
    shop, media = write(fleet, "shop", "shop", "@yearly"), write(fleet, "media", "media", "@every 1s")
    for target in (shop, media, shop, media, shop):
        assert fleet.cli("run", target, "--once").returncode == 0
        time.sleep(1)
    assert [(clash.first, clash.names) for clash in fleet.app.status().clashes] == [("jobs", ["cleanup", "send_email"])]
    assert fleet.marks(service="shop") == [] and not fleet.job("shop").dropped_at


def test_a_service_that_was_down_when_the_second_came_gets_its_names_back(fleet):
    shop = write(fleet, "shop", "shop", "@yearly")
    assert fleet.ready(target=shop).stop() == 0
    second = fleet.ready(target=write(fleet, "media", "media", "@every 1s"))
    fleet.wait_for(1, service="media")
    fleet.start(target=shop)
    second.wait_for_log("'jobs' was there first")
    wait_until(lambda: fleet.job("cleanup").schedule == "@yearly" and not fleet.job("shop").dropped_at)
    assert fleet.marks(service="shop") == []


def test_a_deploy_whose_old_runner_is_killed_raises_no_alarm(fleet):
    def version(folder, own):
        (fleet.folder / folder).mkdir()
        fleet.write(f"ticker(); ticker({own!r}, '@yearly')", f"{folder}/jobs")
        return f"{folder}/jobs.py"

    old = fleet.ready(target=version("1", "old"))
    new = fleet.ready(target=version("2", "new"))
    old.kill()
    fleet.next_start(runner=new.name)
    wait_until(lambda: fleet.job("old").dropped_at)
    assert fleet.job("old").problems == [] and "ERROR" not in new.log


def test_a_retired_app_gives_up_its_names(fleet):
    first = fleet.ready(target=write(fleet, "shop", "shop", "@yearly", project="shop"))
    fleet.ready(target=write(fleet, "media", "media", "@every 1s", project="media"))
    refused = fleet.cli("retire", "jobs")
    assert refused.returncode == 2 and "live runner" in refused.stderr
    assert first.stop() == 0
    assert "Its apps are: jobs (the project shop), jobs~media" in fleet.cli("retire", "shop").stderr
    assert fleet.json("retire", "jobs") == {"dropped": ["cleanup", "shop"]}
    assert fleet.wait_for(1, "cleanup")[0].service == "media"
    assert fleet.app.status().ok


@contextmanager
def no_false_alarm(fleet):
    alarms, done = [], threading.Event()

    def watch():
        while not done.wait(0.02):
            if not (status := fleet.app.status()).ok:
                alarms.append(status)

    (thread := threading.Thread(target=watch)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    assert alarms == []


@pytest.mark.parametrize("is_rolling", [True, False])
@pytest.mark.parametrize(
    ("project", "change"),
    [
        ("shop", {"name": "edited", "schedule": "@every 2s", "own": "added"}),
        (None, {"name": "edited", "schedule": "@every 2s", "own": "shop"}),
        (None, {"name": "shop", "schedule": "@every 2s", "own": "added"}),
        (None, {"name": "shop", "schedule": "@every 1s", "module": "renamed"}),
        ("shop", {"name": "shop", "schedule": "@every 1s", "project": "renamed"}),
    ],
    ids=["named project", "all edited", "unsure", "module renamed", "project renamed"],
)
def test_a_deploy_and_its_rollback_raise_no_alarm(fleet, project, change, is_rolling):
    old = write(fleet, "1", "shop", "@every 1s", project=project)
    new = write(fleet, "2", **{"project": project} | change)
    runner = fleet.ready(target=old)
    with no_false_alarm(fleet):
        for target, schedule, own in [(new, change["schedule"], change.get("own", "shop")), (old, "@every 1s", "shop")]:
            if not is_rolling:
                assert runner.stop() == 0
            earlier, runner = runner, fleet.ready(target=target)
            assert earlier.stop() == 0
            fleet.wait_for(1, "cleanup", runner=runner.name)
            assert fleet.job("cleanup").schedule == schedule
            wait_until(
                lambda own=own: {job.name for job in fleet.app.status().jobs if not job.dropped_at} == {"cleanup", own}
            )
    assert not any("ERROR" in one.log for one in fleet.runners)


def test_stopping_a_canary_and_a_maintenance_pause_raise_no_alarm(fleet):
    fleet.ready(target=write(fleet, "1", "shop", "@every 1s", project="shop"))
    with no_false_alarm(fleet):
        canary = fleet.ready(target=write(fleet, "2", "canary", "@every 2s", project="shop"))
        wait_until(lambda: fleet.job("cleanup").schedule == "@every 2s")
        count = len(fleet.marks(service="shop"))
        fleet.wait_for(2, "cleanup", service="canary")
        assert len(fleet.marks(service="shop")) <= count + 1, "the old function never runs on the new schedule"
        assert canary.stop() == 0
        wait_until(lambda: fleet.job("canary").dropped_at and not fleet.job("shop").dropped_at)
        fleet.app.pause("cleanup")
        wait_until(lambda: fleet.job("cleanup").skipped >= 2)
        fleet.app.resume("cleanup")
        fleet.wait_for(len(fleet.marks("cleanup")) + 1, "cleanup")
