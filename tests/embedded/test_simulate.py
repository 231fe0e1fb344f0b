import asyncio
import os
import runpy
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from cronkit import App, UsageError, between
from cronkit.testing import simulate
from tests.embedded.tools import Resources

START = datetime(2031, 3, 1, tzinfo=UTC)


def seconds(runs):
    return [(run.started_at - START).total_seconds() for run in runs]


def test_ticks_run_after_the_start_and_up_to_the_end(app):
    seen, real_start = [], datetime.now(UTC)

    async def job(ctx):
        seen.append((ctx.scheduled_at, datetime.now(UTC)))

    app.add_job("job", "* * * * *", job)
    with simulate(app, start=START) as clock:
        assert clock.advance("59s") == []
        assert seconds(clock.advance(1)) == [60]
        assert seconds(clock.advance(timedelta(hours=2))) == list(range(120, 7261, 60))
        assert clock.advance(0) == []
        assert clock.now == app.now() == datetime.now(UTC) == START + timedelta(seconds=7260)
        assert app.status().jobs[0].next_run_at == START + timedelta(seconds=7320)
    assert all(tick == now for tick, now in seen)
    assert real_start <= datetime.now(UTC) < real_start + timedelta(hours=1)


def test_retries_keep_their_delays_and_ticks_meanwhile_are_skipped(app):
    app.add_job("job", "@hourly", lambda: 1 / 0, backoff=["1ms", "333ms", "90m"])
    with simulate(app, start=START) as clock:
        runs = clock.advance("2h45m")
    attempts = [run for run in runs if run.attempt]
    assert seconds(attempts) == [3600, 3600.001, 3600.334, 9000.334]
    assert [run.retry_at is None for run in attempts] == [False, False, False, True]
    assert "1 / 0" in attempts[0].traceback
    assert [(run.status, run.count) for run in runs if not run.attempt] == [("skipped", 1)]


def test_tasks_run_at_their_times_whoever_adds_them(app):
    @app.task("count")
    def count(ctx, left):
        if left:
            ctx.add_task(args={"left": left - 1}, delay=10 * (left - 1))
        return left

    app.task("recurring")(lambda: None)
    app.task("cancelled")(lambda: None)
    with simulate(app, start=START) as clock:
        first = app.tasks.add("count", args={"left": 2}, delay="10m")
        app.tasks.add("recurring", cron="*/20 * * * *")
        app.tasks.cancel(app.tasks.add("cancelled", delay="1m"))
        runs = clock.advance("40m")
        assert app.tasks.get(first).status == "ok"
    assert [(run.name, run.result) for run in runs] == [("count", n) for n in (2, 1, 0)] + [("recurring", None)] * 2
    assert seconds(runs) == [600, 610, 610, 1200, 2400]
    assert runs[0].task_id == first


def test_between_and_pace_keep_their_pauses(app):
    app.add_job("poll", between("8s", "12s"), lambda: None)
    app.task("paced", pace=("3s", "5s"))(lambda number: 1 / number)
    with simulate(app, start=START) as clock:
        ids = app.tasks.add_many([{"name": "paced", "args": {"number": number}} for number in range(20)])
        runs = clock.advance("5m")
    polls, paced = ([run for run in runs if run.name == name] for name in ("poll", "paced"))
    assert [run.task_id for run in paced] == ids
    for some, least, most in ((polls, 8, 12), (paced, 3, 5)):
        pauses = [later - earlier for earlier, later in pairwise(seconds(some))]
        assert seconds(some)[0] == 0
        assert least <= min(pauses) < max(pauses) <= most + 0.002


def test_hooks_see_the_time_of_their_event_and_what_they_add_is_run(app):
    heard = []

    @app.on("failure")
    def escalate(event):
        time.sleep(0.02)
        heard.append((event.name, datetime.now(UTC)))
        app.tasks.add("page")

    app.on("startup")(lambda: heard.append("startup"))
    app.on("shutdown")(lambda: heard.append("shutdown"))
    app.task("page")(lambda: None)
    app.add_job("job", "@daily", lambda: 1 / 0)
    with simulate(app, start=START) as clock:
        assert [run.name for run in clock.advance("2d")] == ["job", "page"] * 2
    assert heard == ["startup", *(("job", START + timedelta(days=n)) for n in (1, 2)), "shutdown"]


def test_jobs_can_be_steered_and_added_and_isolated_ones_run_here(app):
    pids = []
    app.add_job("job", "@hourly", lambda: pids.append(os.getpid()), isolate=True)
    with simulate(app, start=START) as clock:
        app.pause("job")
        assert {run.status for run in clock.advance("3h")} <= {"skipped"}
        app.resume("job")
        app.trigger("job")
        assert [run.manual for run in clock.advance("1h") if run.attempt] == [True, False]
        app.add_job("late", "*/10 * * * *", lambda: None)
        assert [run.name for run in clock.advance("20m")] == ["late", "late"]
    assert pids == [os.getpid()] * 2


def test_a_timeout_counts_real_time(app):
    async def hangs():
        await asyncio.Event().wait()

    app.add_job("job", "@daily", hangs, timeout="20ms")
    with simulate(app, start=START) as clock:
        assert [run.status for run in clock.advance("1d")] == ["timed_out"]


def test_the_real_store_is_untouched_and_comes_back(tmp_path, sqlite_url):
    app = App(sqlite_url)
    app.task("work")(lambda: None)
    resources = Resources()
    with simulate(app) as clock, app.running():  # As a web framework's test client would start it.
        app.tasks.add("work")
        assert len(clock.advance(0)) == 1
        for call in (app.run_due, lambda: app.configure(sqlite_url), simulate(app).__enter__):
            with pytest.raises(UsageError):
                call()
    resources.wait_until_level()
    assert list(tmp_path.iterdir()) == []

    real = app.tasks.add("work")
    with pytest.raises(KeyError), simulate(app) as clock:
        assert clock.advance("1d") == []
        raise KeyError
    assert app.tasks.get(real).status == "pending"
    with pytest.raises(UsageError, match="has ended"):
        clock.advance("1d")


@pytest.mark.parametrize("start", ["2031-03-01", "2031-03-01T01:00+01:00"])
def test_the_start_may_be_text(app, start):
    with simulate(app, start=start) as clock:
        assert clock.now == START
        with pytest.raises(UsageError, match="time to advance"):
            clock.advance(-1)


@pytest.mark.parametrize("start", [datetime(2031, 3, 1), START.date(), "March", "1960-01-01", 5])
def test_a_bad_start_is_refused(app, start):
    with pytest.raises(UsageError, match="start is"), simulate(app, start=start):
        pass


def test_the_manuals_example(request, tmp_path):
    page = (request.config.rootpath / "docs/testing.md").read_text()
    (tmp_path / "example.py").write_text(page.split("```python\n")[1].split("```")[0])
    runpy.run_path(str(tmp_path / "example.py"))["test_a_failed_report_is_retried"]()


def test_it_is_imported_on_first_use():
    script = "import sys, cronkit; assert 'time_machine' not in sys.modules; cronkit.testing.simulate"
    subprocess.run([sys.executable, "-c", script], check=True)
