"""Through the installed command, for what depends on a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

CRONKIT = str(Path(sys.executable).with_name("cronkit"))

JOBS = """
from cronkit import App

print("importing")
app = App("sqlite:///own.db", "shop")

@app.cron("billing", "0 2 * * *")
def billing(): ...

@app.task("mail")
def mail(to: str): ...
"""


@pytest.fixture
def installed(tmp_path):
    def run(*args, stdout=subprocess.PIPE, **env):
        options = {"stdout": stdout, "stderr": subprocess.PIPE, "text": True, "timeout": 60}
        return subprocess.run([CRONKIT, *args], cwd=tmp_path, env=os.environ | env, **options)

    return run


def test_check_lists_an_app_and_opens_no_store(installed, tmp_path):
    (tmp_path / "jobs.py").write_text(JOBS)
    checked = json.loads(installed("check", "jobs:app", "--json").stdout)
    assert [one["name"] for one in checked["jobs"] + checked["handlers"]] == ["billing", "mail"]
    assert "OK: 1 job, 1 task handler." in installed("check", "jobs.py").stdout
    assert not (tmp_path / "own.db").exists()


@pytest.mark.parametrize(("code", "cause"), [("import cronkit", "no jobs"), ("1 / 0", 'jobs.py", line 1')])
def test_check_refuses_a_bad_app(installed, tmp_path, code, cause):
    (tmp_path / "jobs.py").write_text(code)
    checked = installed("check", "jobs")
    assert checked.returncode == 2
    assert cause in checked.stderr
    assert "cronkit/" not in checked.stderr


def test_app_lends_its_store_and_its_handlers(installed, tmp_path):
    (tmp_path / "jobs.py").write_text(JOBS)
    assert installed("tasks", "add", "mail", "--app", "jobs", "--args", '{"to": 1}').returncode == 2
    task_id = installed("tasks", "add", "mail", "--app", "jobs", "--args", '{"to": "a"}').stdout.strip()
    assert task_id in installed("tasks", "list", "--url", "sqlite:///own.db", "--namespace", "shop").stdout


@pytest.mark.parametrize(("option", "code"), [("--check", 1), ("--watch", 0)])
def test_a_closed_pipe_changes_no_exit_code(installed, world, option, code):
    world.declare("billing")
    world.run("billing", "failed")
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        finished = installed("status", option, stdout=pipe)
    assert finished.returncode == code
    assert "Error" not in finished.stderr


def test_status_is_light_and_survives_an_ascii_terminal(installed, world):
    world.declare("billing")
    world.run("billing", "failed", error="café")
    finished = installed("status", PYTHONIOENCODING="ascii", PYTHONPROFILEIMPORTTIME="1")
    assert "caf\\xe9" in finished.stdout
    assert "pendulum" not in finished.stderr


def test_a_command_leaves_everything_in_the_sqlite_file(sqlite_url, tmp_path):
    subprocess.run([sys.executable, "-m", "cronkit", "tasks", "add", "remind", "--url", sqlite_url], check=True)
    assert [path.name for path in tmp_path.glob("cronkit.db*")] == ["cronkit.db"]


def test_reading_an_app_neither_stores_its_start_up_tasks_nor_runs_its_jobs(installed, tmp_path):
    start_up = """
app.add_job("minutely", "* * * * *", lambda: open("ran", "w"))
assert app.tasks.get(app.tasks.add("mail", args={"to": "start-up"}))
app.run_due()
"""
    (tmp_path / "jobs.py").write_text(JOBS + start_up)
    assert installed("check", "jobs").returncode == 0
    assert not (tmp_path / "own.db").exists()
    assert installed("tasks", "add", "mail", "--args", '{"to": "me"}', "--app", "jobs").returncode == 0
    assert [task["args"] for task in json.loads(installed("tasks", "list", "--app", "jobs", "--json").stdout)] == [
        {"to": "me"}
    ]
    assert not (tmp_path / "ran").exists()
