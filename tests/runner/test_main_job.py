import signal
import time
from datetime import UTC, datetime
from itertools import pairwise

import pytest

from tests.support import wait_until
from tests.support.fleet import Fleet, is_alive

ATTEMPT_KEYS = {"status", "scheduled_at", "started_at", "finished_at", "duration", "attempt", "runner", "error"}
JOB_KEYS = {"name", "schedule", "tz", "state", "next_run_at", "last_success_at", "skipped", "missed", "last_run"}


def test_three_replicas_run_each_tick_once(tmp_path, store_url):
    with Fleet(tmp_path, store_url) as fleet:
        fleet.write("""
            @cron("tick", "* * * * * *", catch_up="all", overlap="queue")
            async def tick(ctx):
                mark("tick", ctx)

            @cron("flaky", "@manual", backoff=[0.1, 0.3, 8])
            def flaky(ctx):
                mark("flaky", ctx, run_id=ctx.run_id)
                if ctx.attempt < 3:
                    raise ValueError("not yet")

            @cron("poll", between("0.5s", "0.7s"))
            def poll():
                mark("poll")
        """)
        runners = [fleet.start() for _ in range(3)]
        for runner in runners:
            runner.wait_for_log("Job tick: ")
        fleet.wait_for(len(fleet.marks("tick")) + 3, "tick")
        assert fleet.cli("trigger", "flaky", "--wait").returncode == 0

        status, history = fleet.json("status"), fleet.json("history", "flaky")
        assert {one["pid"] for one in status["runners"]} == {runner.process.pid for runner in runners}
        assert status["runners"][0].keys() >= {"id", "host", "pid", "started_at", "seen_at"}
        assert [job["name"] for job in status["jobs"]] == ["flaky", "poll", "tick"]
        assert all(job.keys() >= JOB_KEYS and job["last_run"].keys() >= ATTEMPT_KEYS for job in status["jobs"])
        assert all(one.keys() >= ATTEMPT_KEYS for one in history)
        assert [(one["attempt"], one["status"], one["error"]) for one in history] == [
            (3, "ok", None),
            (2, "failed", "ValueError: not yet"),
            (1, "failed", "ValueError: not yet"),
        ]
        assert [runner.stop() for runner in runners] == [0, 0, 0]

        ticks = fleet.marks("tick")
        assert all(a.tick < b.tick and a.fence < b.fence for a, b in pairwise(ticks))
        assert all(one.at >= one.tick for one in ticks)
        passed_over = sum(one.count for one in fleet.app.history("tick") if not one.attempt)
        assert len(ticks) + passed_over >= ticks[-1].tick - ticks[0].tick + 1
        first, second, third = fleet.marks("flaky")
        assert len({(one.tick, one.run_id) for one in (first, second, third)}) == 1
        assert second.at - first.at >= 0.099 and third.at - second.at >= 0.299
        assert min(b.at - a.at for a, b in pairwise(fleet.marks("poll"))) >= 0.499


def test_options_and_context(fleet):
    fleet.write("""
        calls = []

        @cron("context", "0 0 1 1 *", tz="Asia/Tokyo")
        def context(given: cronkit.Context):
            last = given.last_success_at
            mark("context", given, zone=str(given.scheduled_at.tzinfo), run_id=given.run_id,
                 last=last and last.timestamp(), aborted=given.signal.aborted)

        @cron("fatal", "@manual", backoff=[0])
        def fatal():
            raise cronkit.NoRetry("no use")

        @cron("tenacious", "@manual", backoff=cronkit.exponential(0.01, attempts=3))
        def tenacious():
            raise KeyError

        @cron("fresh", "@manual", isolate=True)
        def fresh():
            calls.append(1)
            mark("fresh", calls=len(calls))

        @cron("spread", "* * * * * *", jitter=0.5)
        def spread(ctx):
            mark("spread", ctx)

        def slow(ctx):
            mark("slow", ctx)
            ctx.signal.wait(1.4)

        for mode in ("skip", "queue", "replace"):
            app.add_job(mode, "* * * * * *", slow, overlap=mode)
        app.add_job("with args", "@manual", lambda word: mark(word), args={"word": "given"})
    """)
    runner, tick = fleet.ready(), datetime(2020, 1, 1, tzinfo=UTC)
    for _ in range(2):
        fleet.app.trigger("context", scheduled_at=tick, wait=True, force=True)
        fleet.app.trigger("fresh", wait=True)
    first, second = fleet.marks("context")
    assert (first.name, first.tick, first.attempt, first.zone) == ("context", tick.timestamp(), 1, "Asia/Tokyo")
    assert (first.last, second.last, first.aborted) == (None, tick.timestamp(), False)
    assert first.run_id == second.run_id and first.fence < second.fence
    assert len({one.pid for one in fleet.marks("fresh", calls=1)}) == 2

    assert fleet.app.trigger("fatal", wait=True).result.attempt == 1
    runner.wait_for_log("NoRetry: no use. To rerun it: cronkit trigger fatal --for ")
    assert fleet.app.trigger("tenacious", wait=True).result.attempt == 3
    assert fleet.cli("status", "--check").returncode == 1
    fleet.trigger("with args")
    fleet.wait_for(1, "given")
    assert max(one.at - one.tick for one in fleet.wait_for(5, "spread")) > 0.02

    for mode in ("skip", "queue", "replace"):
        assert all(a.finished_at <= b.started_at for a, b in pairwise(fleet.attempts(mode, 3)))
    assert fleet.app.status("skip").jobs[0].skipped
    assert "skip skipped tick" in runner.log
    assert any(b.scheduled_at < a.finished_at for a, b in pairwise(fleet.attempts("queue")))
    assert "aborted" in {one.status for one in fleet.attempts("replace")}


def test_ticks_that_passed_while_nothing_ran(fleet):
    fleet.write("""
        def work(ctx):
            mark("ran", ctx)

        app.add_job("latest", "* * * * * *", work)
        app.add_job("all", "* * * * * *", work, catch_up="all")
        app.add_job("expiring", "* * * * * *", work, catch_up="all", expires="1.5s")
    """)
    runner = fleet.start()
    fleet.wait_for(3, "ran")
    assert runner.stop() == 0
    stopped = time.time()
    wait_until(lambda: time.time() > stopped + 3)
    assert fleet.cli("run", "jobs", "--once").returncode == 0
    ticks = {name: [one.tick for one in fleet.marks(name=name) if one.at > stopped] for name in ("latest", "all")}
    assert len(ticks["latest"]) == 1
    assert len(ticks["all"]) >= 3 and all(b - a == 1 for a, b in pairwise(ticks["all"]))
    assert {job.name for job in fleet.app.status().jobs if job.missed} >= {"latest", "expiring"}


def test_steering_acts_within_a_second(fleet):
    fleet.write("""
        @cron("long", "@manual", backoff=[0])
        def long(ctx):
            mark("began")
            ctx.signal.wait(60)
            mark("ended", reason=ctx.signal.reason)

        @cron("tick", "* * * * * *")
        def tick(ctx):
            mark("tick", ctx)
    """)
    fleet.ready()
    fleet.wait_for(1, "tick")
    fleet.trigger("long")
    asked = time.time()
    assert fleet.wait_for(1, "began")[0].at < asked + 1
    fleet.app.abort("long", "enough")
    asked = time.time()
    (ended,) = fleet.wait_for(1, "ended", reason="enough")
    assert ended.at < asked + 1
    (attempt,) = fleet.attempts("long")
    assert (attempt.status, attempt.error, attempt.retry_at) == ("aborted", "enough", None)

    fleet.app.pause("tick")
    paused = time.time()
    wait_until(lambda: time.time() > paused + 2.1)
    resumed = time.time()
    fleet.app.resume("tick")
    wait_until(lambda: fleet.marks("tick")[-1].at > resumed)
    assert not [one for one in fleet.marks("tick") if paused < one.tick < resumed]
    assert fleet.app.status("tick").jobs[0].skipped >= 2


def test_a_signal_reaches_its_job_from_any_process(fleet):
    fleet.write("""
        stop = cronkit.AbortSignal()

        @cron("watched", "* * * * * *", signal=stop)
        async def watched():
            mark("watched")
            await asyncio.sleep(60)

        @cron("switch", "@manual", isolate=True)
        def switch():
            stop.abort("switched off \\udcff")

        @cron("tick", "* * * * * *")
        def tick():
            mark("tick")
    """)
    runner = fleet.ready()
    fleet.wait_for(1, "watched")
    fleet.trigger("switch")
    (attempt,) = fleet.attempts("watched")
    assert (attempt.status, attempt.error) == ("aborted", "switched off \\udcff")
    fleet.wait_for(len(fleet.marks("tick")) + 3, "tick")
    assert len(fleet.marks("watched")) == 1
    assert "will not start it again" in runner.log


def test_processes_concurrency_and_only(fleet):
    fleet.write("""
        def work(ctx):
            mark("began", ctx)
            time.sleep(0.4)
            mark("ended", ctx)

        for name in "abcde":
            app.add_job(name, "*/2 * * * * *", work)
    """)
    runner = fleet.start("--processes=2", "--memory=1MB", "--concurrency=3", *(f"--only={name}" for name in "abcd"))
    wait_until(lambda: len({one.pid for one in fleet.marks("began")}) == 3, 30)  # One job always has its own.
    fleet.wait_for(8, "ended")
    assert runner.stop() == 0
    running = most = 0
    for one in fleet.marks():
        running += 1 if one.what == "began" else -1
        most = max(most, running)
    assert most == 3
    assert {one.name for one in fleet.marks()} == set("abcd")
    assert len({one.pid for one in fleet.marks()}) == 3


def test_overlapping_callers_of_once_share_what_is_due(tmp_path, store_url):
    with Fleet(tmp_path, store_url) as fleet:
        fleet.write("""
            @app.task("work", concurrency=2)
            def work(number):
                mark("work", number=number)
                time.sleep(0.05)

            @app.task("fail", backoff=[])
            def fail():
                raise ValueError

            @app.task("later", backoff=["1h"], isolate=True)
            def later():
                raise ValueError
        """)
        fleet.app.tasks.add_many([{"name": "work", "args": {"number": number}} for number in range(30)])
        fleet.app.tasks.add_many([{"name": "fail"}, {"name": "later"}])
        callers = [fleet.start("--once") for _ in range(3)]
        assert sorted(caller.process.wait(60) for caller in callers) == [0, 0, 1]
        assert sorted(one.number for one in fleet.marks("work")) == list(range(30))
        (left,) = fleet.app.tasks.list(status="pending")
        assert (left.name, len(left.attempts)) == ("later", 1)


def test_once_gives_up_if_no_worker_can_start(fleet):
    fleet.write("""
        app.task("work")(lambda: None)
        app.on("startup")(lambda: time.sleep(0.1) or os._exit(1))
    """)
    task_id = fleet.app.tasks.add("work")
    result = fleet.cli("run", "jobs", "--once")
    assert result.returncode == 2 and "keep failing to load" in result.stderr
    assert fleet.app.tasks.get(task_id).status == "pending"


def test_jobs_on_another_app_are_pointed_out(fleet):
    fleet.write("""
        other = cronkit.App()
        other.add_job("elsewhere", "@daily", lambda: None)
        app.add_job("here", "@manual", lambda: None, backoff=[1000, 5000])
        app = object()
    """)
    result = fleet.cli("run", "jobs:app", "--once")
    assert result.returncode == 0
    assert "'elsewhere'" in result.stderr and "run jobs:other" in result.stderr
    assert "backoff is in seconds" in result.stderr


@pytest.mark.parametrize(
    ("source", "arguments", "words"),
    [
        ("cron('a', '@daily')(lambda: 1); cron('a', '@daily')(lambda: 1)", ["jobs"], ["'a'", "twice", "jobs.py:"]),
        ("cron('a', '*/90 * * * *')(lambda: 1)", ["jobs:app"], ["'a'", "*/90", "@every 90m"]),
        ("cron('a', '@daily', tz='Europe/Pari')(lambda: 1)", ["jobs.py"], ["'a'", "Europe/Paris"]),
        ("cron('a', '@daily', timeout='soon')(lambda: 1)", ["jobs"], ["'a'", "soon", "90s"]),
        ("cron('a', '@daily', timout=1)(lambda: 1)", ["jobs"], ["'a'", "timout", "timeout"]),
        ("cron('a', '@daily')(lambda user: 1)", ["jobs"], ["'a'", "user"]),
        ("cron('alpha', '@daily')(lambda: 1)", ["jobs", "--only", "alpah"], ["alpah", "alpha"]),
        ("", ["nowhere:app"], ["no module 'nowhere'"]),
        ("", ["jobs"], ["no jobs"]),
        ("(b := cronkit.App()).add_job('a', '@daily', lambda: 1)", ["jobs"], ["'a'", "another App"]),
        ("os._exit(3)", ["jobs"], ["could not be imported", "code 3"]),
        ("import missing_library", ["jobs"], ["Traceback", 'jobs.py", line', "missing_library"]),
    ],
)
def test_a_bad_app_is_refused(tmp_path, sqlite_url, source, arguments, words):
    fleet = Fleet(tmp_path, sqlite_url)
    fleet.write(source)
    result = fleet.cli("run", *arguments)
    assert result.returncode == 2
    assert [word for word in words if word not in result.stderr] == []
    assert ("Traceback" in result.stderr) == ("Traceback" in words)
    assert "/cronkit/" not in result.stderr


def test_a_signal_during_the_import_ends_the_runner(fleet):
    fleet.write("mark('importing'); time.sleep(60)")
    process = fleet.start().process
    (importing,) = fleet.wait_for(1, "importing")
    process.send_signal(signal.SIGINT)
    assert process.wait(8) == 0
    wait_until(lambda: not is_alive(importing.pid))
