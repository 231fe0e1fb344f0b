"""Whatever one attempt does, the others go on."""

import time
from itertools import pairwise

import pytest

from tests.support import wait_until
from tests.support.fleet import CRONKIT, is_alive


def test_only_the_task_that_kills_its_worker_fails(fleet):
    fleet.write("""
        @app.task("work", backoff=[0, 0])
        def work(number):
            if number == 7:
                time.sleep(0.2)
                os.kill(os.getpid(), 9)
            time.sleep(2)
    """)
    ids = fleet.app.tasks.add_many([{"name": "work", "args": {"number": number}} for number in range(30)])
    fleet.ready()
    tasks = [fleet.finished(one) for one in ids]
    assert [one.status for one in tasks.pop(7).attempts] == ["lost"] * 4  # The first used up no retry.
    assert {tuple(one.status for one in task.attempts) for task in tasks} == {("lost", "ok")}


def test_a_job_that_crashes_or_blocks_its_loop_harms_no_other(fleet):
    fleet.write("""
        app.add_job("crash", "@manual", lambda: os.kill(os.getpid(), 9))
        app.add_job("nightly", "@manual", lambda: time.sleep(1))

        @cron("blocker", "@manual", timeout=0.5)
        async def blocker():
            time.sleep(600)

        @cron("innocent", "@manual")
        async def innocent():
            await asyncio.sleep(1)
    """)
    runner, names = fleet.ready(), ["nightly", "innocent", "crash", "blocker"]
    fleet.trigger(*names)
    assert [fleet.attempts(name)[0].status for name in names] == ["ok", "ok", "lost", "timed_out"]
    assert "in blocker\n        time.sleep(600)" in runner.log


@pytest.mark.parametrize("backoff", [[], ["1h"]])
def test_a_timeout_ends_a_deaf_task_and_costs_no_neighbour_anything(fleet, backoff):
    fleet.write(f"""
        @app.task("deaf", timeout=1, backoff={backoff})
        def deaf():
            mark("deaf")
            time.sleep(600)

        @app.task("endless", backoff={backoff})
        def endless():
            mark("endless")
            time.sleep(600)
    """)
    endless, deaf = fleet.app.tasks.add_many([{"name": "endless"}, {"name": "deaf"}])
    fleet.ready()
    assert wait_until(lambda: fleet.app.tasks.get(deaf).attempts, 20)[0].status == "timed_out"
    assert not is_alive(fleet.marks("deaf")[0].pid)
    assert is_alive(fleet.marks("endless")[0].pid) and not fleet.app.tasks.get(endless).attempts


def test_a_neighbour_that_is_killed_with_a_timed_out_task_runs_again_at_no_cost(fleet):
    fleet.write("""
        app.task("deaf", timeout=3, backoff=["1h"])(lambda: mark("deaf") or time.sleep(600))
        app.task("slow", timeout=9.9, backoff=["1h"])(lambda ctx: time.sleep(9.5 if ctx.attempt == 1 else 0))
    """)
    fleet.ready()
    fleet.app.tasks.add("deaf")
    fleet.wait_for(1, "deaf")
    first, second = fleet.finished(fleet.app.tasks.add("slow", delay=1)).attempts
    assert (first.status, first.error, second.status) == ("lost", "its worker was killed to stop 'deaf'", "ok")


def test_cancelling_a_task_that_stops_disturbs_no_neighbour(fleet):
    fleet.write("""
        import subprocess

        app.task("polite")(lambda ctx: mark("began") or ctx.signal.wait(600))
        app.task("shell")(lambda: mark("began") or subprocess.run(["sleep", "600"]).returncode)
        app.task("neighbour")(lambda: mark("began") or wait_for_file("go"))
    """)
    fleet.ready()
    neighbour, *others = fleet.app.tasks.add_many([{"name": name} for name in ("neighbour", "shell", "polite")])
    assert len({one.pid for one in fleet.wait_for(3, "began")}) == 1
    for task in others:
        fleet.app.tasks.cancel(task)
        assert fleet.finished(task).status == "cancelled"
    fleet.touch("go")
    assert len(fleet.finished(neighbour).attempts) == 1


def test_a_task_that_is_cancelled_beside_unknown_threads_is_retried_only_once_they_are_gone(fleet):
    fleet.write("""
        import threading

        app.on("startup")(lambda: threading.Thread(target=time.sleep, args=[600], daemon=True).start())
        app.task("polite", lease=10)(lambda ctx: mark("polite") or ctx.signal.wait(600))
        app.task("endless", lease=10)(lambda: mark("endless") or time.sleep(600))
    """)
    fleet.app.tasks.add("endless")
    fleet.ready()
    polite = fleet.app.tasks.add("polite")
    (pid,) = {one.pid for one in fleet.wait_for(2)}
    fleet.app.tasks.cancel(polite)
    assert fleet.finished(polite).status == "cancelled" and is_alive(pid)
    fleet.app.tasks.retry(polite)
    fleet.wait_for(2, "polite")
    assert not is_alive(pid)


HIDDEN_WORK = """
    import anyio, ctypes, multiprocessing, queue, subprocess, sys, threading
    from asgiref.sync import sync_to_async

    def slow(name):
        for _ in range(60):
            mark("beat", name=name, copy=threading.get_native_id())
            time.sleep(0.05)

    def serve(work):
        while True:
            slow(work.get())

    def start_pool():
        global work
        work = queue.Queue()
        for _ in range(3):
            threading.Thread(target=serve, args=[work], daemon=True).start()

    async def own_pool(name):
        work.put(name)
        await asyncio.sleep(600)

    async def detached(name):
        code = f"import jobs; jobs.slow({name!r})"
        script = ["sh", "-c", 'trap "" TERM; exec "$0" -c "$1"', sys.executable, code]
        await (await asyncio.create_subprocess_exec(*script, start_new_session=True)).wait()

    async def daemon(name):
        multiprocessing.Process(target=slow, args=[name], daemon=True).start()
        await asyncio.sleep(600)

    async def native(name):
        ctypes.CDLL(None).system(f"{sys.executable} -c 'import jobs; jobs.slow(\\"{name}\\")' &".encode())
        await asyncio.sleep(600)

    WAYS = {
        "daemon": daemon,
        "native": native,
        "anyio": lambda name: anyio.to_thread.run_sync(slow, name),
        "asgiref": sync_to_async(slow, thread_sensitive=False),
        "own_pool": own_pool,
        "detached": detached,
    }

    async def job(ctx):
        mark("began", ctx)
        await WAYS[ctx.name](ctx.name)

"""


@pytest.mark.parametrize("kind", ["job", "task"])
@pytest.mark.parametrize(
    "names", [["anyio", "asgiref", "own_pool"], ["detached", "daemon", "native"]], ids=["threads", "processes"]
)
def test_no_attempt_starts_while_a_library_still_works_for_one_that_timed_out(fleet, kind, names):
    declare = {"job": "app.add_job(name, '@manual', job, **options)", "task": "app.task(name, **options)(job)"}[kind]
    fleet.write(f"""{HIDDEN_WORK}
    if "own_pool" in {names}:
        app.on("startup")(start_pool)
    options = dict(timeout=1.2, backoff=[0, 0])
    for name in {names}:
        {declare}
    """)
    fleet.ready()
    for name in names:
        fleet.trigger(name) if kind == "job" else fleet.app.tasks.add(name)
    for name in names:
        fleet.wait_for(3, "began", name=name)
    time.sleep(0.3)
    for name in names:
        marks = fleet.marks(name=name)
        assert any(one.what == "beat" for one in marks)
        attempt_of = {}
        for index, one in enumerate(marks):
            if one.what == "beat":
                attempt = sum(earlier.what == "began" for earlier in marks[:index])
                assert attempt_of.setdefault(one.copy, attempt) == attempt, name


@pytest.mark.parametrize("kind", ["job", "task"])
def test_a_script_that_times_out_does_not_go_on_to_its_next_command(fleet, kind):
    declare = {"job": "cron('script', between('1h', '2h'), timeout=0.5)", "task": "app.task('script', timeout=0.5)"}
    fleet.write(f"{declare[kind]}(lambda: os.system('sleep 60; touch removed') and None)")
    fleet.app.tasks.add("script")
    assert "timed out after" in fleet.cli("run", "jobs", "--once").stderr
    assert not (fleet.folder / "removed").exists()


def test_startup_and_shutdown_hooks_run_on_the_thread_of_a_def_job(fleet):
    fleet.write("""
        import sqlite3

        @app.on("startup")
        def connect():
            global db
            db = sqlite3.connect(":memory:")

        app.on("shutdown")(lambda: mark("closed", result=db.close()))
        app.add_job("job", between("1h", "2h"), lambda: db.execute("select 1"))
    """)
    assert fleet.cli("run", "jobs", "--once").returncode == 0 and fleet.marks("closed")


def test_exiting_with_zero_is_a_success(fleet):
    fleet.write("""
        import sys

        async def on_the_loop():
            mark("worked")
            sys.exit()

        @app.around
        def transaction():
            yield
            mark("committed")

        app.task("def")(lambda: mark("worked") or sys.exit(0))
        app.task("async")(on_the_loop)
    """)
    fleet.ready()
    assert [fleet.finished(fleet.app.tasks.add(name)).status for name in ("def", "async")] == ["ok", "ok"]
    assert len(fleet.marks("worked")) == len(fleet.marks("committed")) == 2


@pytest.mark.parametrize("has_loop", [False, True])
def test_a_def_job_has_the_main_thread(fleet, has_loop):
    fleet.write(f"""
        import signal

        def alarm():
            signal.signal(signal.SIGALRM, lambda *_: 1 / 0)
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            try:
                time.sleep(60)
            except ZeroDivisionError:
                asyncio.run(asyncio.sleep(0))
            if {has_loop}:  # The loop that the hook used goes on meanwhile.
                asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result()

        async def keep_loop():
            global loop
            loop = asyncio.get_running_loop()

        if {has_loop}:
            app.on("startup")(keep_loop)
        app.add_job("plain", "@manual", alarm)
        app.add_job("isolated", "@manual", alarm, isolate=True)
    """)
    fleet.ready()
    assert [fleet.app.trigger(name, wait=True).result.error for name in ("plain", "isolated", "plain")] == [None] * 3


@pytest.mark.parametrize("url", [None, "sqlite:///store.db"])
def test_a_job_that_changes_its_process_changes_neither_the_store_nor_the_next_job(fleet, url):
    fleet.write("""
        import signal

        @cron("messy", between("100ms", "200ms"))
        def messy(ctx):
            os.environ["MESSY"] = "yes"
            signal.signal(signal.SIGUSR1, signal.SIG_IGN)
            os.chdir("scratch")
            mark("messy")
            ctx.add_task("work")

        @cron("tidy", between("100ms", "200ms"))
        def tidy():
            mark("tidy", state=[os.getcwd(), os.environ.get("MESSY"), signal.getsignal(signal.SIGUSR1)])

        app.task("work")(lambda: mark("work"))
    """)
    (fleet.folder / "scratch").mkdir()
    del fleet.env["CRONKIT_URL"]
    fleet.start("--memory=1MB", *(["--url", url] if url else []))
    fleet.wait_for(1, "work")

    def tidy_after_messy():
        by_process = sorted(fleet.marks(), key=lambda one: (one.pid, one.at))
        return [b for a, b in pairwise(by_process) if (a.what, b.what, a.pid) == ("messy", "tidy", b.pid)]

    wait_until(lambda: [str(fleet.folder), None, 0] in [one.state for one in tidy_after_messy()], 30)
    assert not list((fleet.folder / "scratch").iterdir())


def test_past_the_budget_jobs_share_and_rare_ones_do_so_last(fleet):
    fleet.write("""
        due = time.gmtime(time.time() + 10)

        def work(ctx):
            mark("began", ctx)
            time.sleep(1)

        for number in range(20):
            app.add_job(f"often{number}", f"{due.tm_sec} * * * * *", work, backoff=[1])
        app.add_job("nightly", f"{due.tm_sec} {due.tm_min} {due.tm_hour} * * *", work)
    """)
    runner = fleet.start("--memory=32MB")
    began = fleet.wait_for(21, "began")
    pids = [one.pid for one in began]
    assert pids.count(fleet.marks(name="nightly")[0].pid) == 1
    assert 3 <= len(set(pids)) <= 5
    runner.wait_for_log("share a worker")


def test_leftovers_make_room_for_a_job_that_cannot_share(fleet):
    fleet.write("""
        import threading

        app.add_job("report", "@manual", lambda: threading.Thread(target=time.sleep, args=[600]).start(), timeout=60)
        app.add_job("billing", "@manual", lambda: None, timeout=60)
    """)
    runner = fleet.ready("--memory=1MB")
    assert [fleet.app.trigger(name, wait=True).result.status for name in ("report", "billing")] == ["ok", "ok"]
    assert "'billing' waits for a process" in runner.log and "other work needs its memory" in runner.log


def test_many_jobs_run_within_a_low_limit_of_descriptors(fleet):
    fleet.write(
        "for number in range(60): app.add_job(str(number), between('1h', '2h'), lambda: mark('ran'), timeout=60)"
    )
    assert fleet.spawn(["sh", "-c", f"ulimit -n 128; exec {CRONKIT} run jobs --once"]).process.wait(60) == 0
    assert len(fleet.marks("ran")) == 60


def test_a_worker_that_leaks_is_replaced_between_attempts(fleet):
    fleet.write("""
        kept = []

        @app.task("leak", concurrency=1)
        def leak():
            kept.append(b"x" * 40_000_000)
            time.sleep(0.1)
            return len(kept)
    """)
    fleet.ready("--memory=128MB")
    tasks = [fleet.finished(one) for one in fleet.app.tasks.add_many([{"name": "leak"}] * 6)]
    assert [(len(task.attempts), task.result) for task in tasks] == [(1, 1), (1, 2)] * 3


def test_no_attempt_starts_before_the_startup_hooks_have_finished(fleet):
    fleet.write("""
        app.on("startup")(lambda: time.sleep(6) or mark("started"))
        app.add_job("job", between("1h", "2h"), lambda: mark("job"))
    """)
    runner = fleet.start()
    (job,) = fleet.wait_for(1, "job")
    assert [one.what for one in fleet.marks(pid=job.pid)] == ["started", "job"]
    assert "No attempt starts in its process until" in runner.log


def test_jobs_run_under_gevent(fleet):
    fleet.write("""
        from gevent import monkey

        monkey.patch_all()
        import gevent, subprocess

        def work():
            gevent.joinall([gevent.spawn(time.sleep, 0.01) for _ in range(3)], raise_error=True)
            subprocess.run(["true"], check=True)
            asyncio.run(asyncio.sleep(0))

        async def on_the_loop():
            await asyncio.to_thread(time.sleep, 0.01)

        app.on("startup")(on_the_loop)
        app.on("failure")(lambda: mark("failure"))
        app.add_job("def", "@manual", work)
        app.add_job("async", "@manual", on_the_loop)
        app.add_job("polite", "@manual", lambda ctx: ctx.signal.wait(600), timeout=0.2)
        app.task("task")(work)
    """)
    runner = fleet.ready()
    results = [fleet.app.trigger(name, wait=True).result for name in ("def", "async", "polite", "def")]
    assert [one.error for one in results] == [None, None, "timed out after 200ms", None]
    tasks = [fleet.finished(one) for one in fleet.app.tasks.add_many([{"name": "task"}])]
    assert [task.error for task in tasks] == [None]
    fleet.wait_for(1, "failure")
    assert "in <lambda>" in runner.log and runner.stop() == 0
