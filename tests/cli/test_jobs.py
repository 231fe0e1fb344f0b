import json
import shlex
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from rich.cells import cell_len

from cronkit import App, StoreUnavailable
from cronkit.cli import status
from cronkit.durations import HOUR
from tests.support import wait_until


def test_status_gives_a_line_a_job_through_a_pipe(cronkit, world):
    world.declare("billing", "report")
    world.runner(["billing", "report"])
    world.run("billing", "failed", error="ValueError: no card")
    world.app.tasks.add("mail")
    code, out, _ = cronkit("status")
    lines = {line.split()[0]: line for line in out.splitlines() if line}
    assert code == 0
    assert all(word in lines["billing"] for word in ("idle", "failed", "ValueError: no card"))
    assert "no live runner has this handler" in lines["mail"]
    assert world.store.name in lines["Store"]
    assert [job["name"] for job in cronkit("status", "--json").json["jobs"]] == ["billing", "report"]


def test_status_fits_80_columns_and_cuts_no_name(cronkit, world):
    names = ["billing", "請求書を送る", "reconcile-payments-with-the-bank-for-every-european-subsidiary"]
    world.declare(*names, schedule="0 0,15,30,45 2 1 1 *", tz="America/Argentina/Buenos_Aires")
    world.runner(names)
    world.run("billing", "timed_out", error="words " * 40)
    world.app.trigger(names[1])
    world.start(names[1])
    world.progress(names[1], 1, 4)
    for args in (["status"], ["status", "billing"], ["history", "billing"]):
        lines = cronkit(*args, columns=80).out.splitlines()
        assert max(cell_len(line) for line in lines if not line.startswith("Store")) <= 80
    out = cronkit("status", columns=80).out
    assert all(text in out for text in (*names, "America/Argentina/Buenos_Aires", "█████░", "25% (1 of 4)"))


def test_check_names_what_is_wrong(cronkit, world):
    world.declare("billing", "broken")
    world.runner(["billing", "broken", "late"])
    assert cronkit("status", "--check").code == 0
    world.declare("late", schedule="@every 1s", ago=HOUR)
    world.run("billing", "lost")
    world.damage("broken")
    code, _, err = cronkit("status", "--check", "--json")
    assert (code, err) == (1, "cronkit: The check failed: 1 failed (billing); 1 overdue (late); 1 damaged (broken).\n")
    assert cronkit("status").code == cronkit("status", "broken").code == 0
    assert cronkit("history", "broken").code == cronkit("trigger", "broken").code == 1


@pytest.mark.parametrize("columns", [None, 80])
def test_users_text_stays_text(cronkit, world, columns):
    text = "[bold]\x1b[2J\x9b\x07\r\u202e"
    world.declare("[red]job")
    world.run("[red]job", "failed", error=text)
    task_id = world.app.tasks.add("[red]task", args={"a": text}, key=text, tags={text: text})
    world.app.tasks.cancel(task_id, reason=text)
    commands = [["status"], ["status", "[red]job"], ["history", "[red]job"], ["tasks", "list"]]
    for args in (*commands, ["tasks", "show", task_id]):
        for out in (cronkit(*args, columns=columns).out, cronkit(*args, "--json", columns=columns).out):
            assert "[bold]" in out
            assert out.replace("\n", "").isprintable()


@pytest.mark.parametrize("name", ["it's $HOME; a job", "-n"])
def test_the_rerun_hint_can_be_pasted(cronkit, world, name):
    world.declare(name)
    world.run(name, "failed")
    hint = cronkit("status", "--", name, columns=40).out.split("Rerun it")[1].splitlines()[0]
    assert cronkit(*shlex.split(hint)[1:]).code == 0
    record = world.stored(name).record
    assert record.triggers == (record.last.tick,)


def test_steering_says_what_happened(cronkit, world):
    world.declare("billing", tz="Europe/Paris")
    assert "Paused billing" in cronkit("pause", "billing").out
    assert "already paused" in cronkit("pause", "billing").out
    assert cronkit("resume", "billing", "--json").json["changed"]
    assert "not running" in cronkit("abort", "billing").out
    code, out, err = cronkit("trigger", "billing", "--for", "2024-05-01 02:00", "--force")
    assert (code, out) == (0, "Triggered billing for 2024-05-01T00:00:00Z.\n")
    assert "No live runner" in err
    world.start("billing")
    assert "Asked billing to stop" in cronkit("abort", "billing", "--reason", "wrong prices").out
    world.finish("billing", "aborted", error="wrong prices")
    assert cronkit("history", "billing", "--json").json[0]["status"] == "aborted"


@pytest.mark.parametrize(("outcome", "code"), [("ok", 0), ("failed", 1), ("aborted", 1)])
def test_trigger_wait_exits_with_the_result(cronkit, world, outcome, code):
    world.declare("billing")
    world.runner(["billing"])

    def run_it():
        wait_until(lambda: world.stored("billing").record.triggers)
        world.attempt("billing", outcome)

    with ThreadPoolExecutor() as pool:
        pool.submit(run_it)
        waited = cronkit("trigger", "billing", "--wait")
    assert waited.code == code
    assert waited.out.startswith(f"billing: {outcome} after")


@pytest.fixture
def three_refreshes(monkeypatch):
    """The store is down for the first, and Ctrl-C comes after the third."""
    refreshes = []
    real_status = App.status

    def sleep(_):
        refreshes.append(1)
        if len(refreshes) == 3:
            raise KeyboardInterrupt

    def status_after_an_outage(*args, **options):
        if not refreshes:
            raise StoreUnavailable("The store is down.")
        return real_status(*args, **options)

    monkeypatch.setattr(status, "time", SimpleNamespace(sleep=sleep))
    monkeypatch.setattr(App, "status", status_after_an_outage)


def test_watch_outlives_an_outage(cronkit, world, three_refreshes):
    world.declare("billing")
    code, out, err = cronkit("status", "--watch", "--json")
    assert (code, err) == (0, "cronkit: The store is down.\n")
    assert [json.loads(line)["total_jobs"] for line in out.splitlines()] == [1, 1]


def test_watch_shows_as_many_jobs_as_fit(cronkit, world, three_refreshes, monkeypatch):
    monkeypatch.setenv("LINES", "24")
    world.declare(*(f"job-{n:03}" for n in range(100)))
    world.app.trigger("job-000")
    world.start("job-000")
    world.progress("job-000", 1, 2)
    world.runner(["job-000"])
    out = cronkit("status", "--watch", columns=80).out
    assert all(text in out for text in ("50%", "job-010", "of 100", "Store"))
    assert "job-030" not in out
