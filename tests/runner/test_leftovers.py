"""What a job starts is part of its attempt. What a library keeps for later is not."""

import os
import signal
import subprocess
import time
from itertools import pairwise

import psutil
import pytest

from cronkit.worker import family
from cronkit.worker.leftovers import MARK, Leftovers
from tests.support import wait_until
from tests.support.fleet import is_alive

LEAVERS = """
    import multiprocessing, subprocess, threading
    from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

    kept = []

    def keep(thing):
        kept.append(thing)
        return thing

    async def executor_from_loop():
        asyncio.get_running_loop().run_in_executor(None, time.sleep, PAUSE)

    def fork():
        if os.fork() == 0:
            time.sleep(PAUSE)
            os._exit(0)

    JOBS = {
        "child": lambda: keep(subprocess.Popen(["sleep", str(PAUSE)])),
        "orphan": lambda: subprocess.run(f"sleep {PAUSE} &", shell=True),
        "unwaited_orphan": lambda: keep(subprocess.Popen(f"sleep {PAUSE} &", shell=True)),
        "system": lambda: os.system(f"sleep {PAUSE} &"),
        "fork": fork,
        "process": lambda: multiprocessing.Process(target=time.sleep, args=[PAUSE]).start(),
        "spawn": lambda: os.posix_spawnp("sleep", ["sleep", str(PAUSE)], {}),
        "own_group": lambda: subprocess.run(f"timeout 900 sleep {PAUSE} &", shell=True),
        "thread": lambda: threading.Thread(target=time.sleep, args=[PAUSE]).start(),
        "timer": lambda: threading.Timer(PAUSE, int).start(),
        "thread_pool": lambda: keep(ThreadPoolExecutor()).submit(time.sleep, PAUSE),
        "process_pool": lambda: keep(ProcessPoolExecutor(1)).submit(time.sleep, PAUSE),
        "executor_from_loop": executor_from_loop,
    }
"""


def leftovers_of(fleet):
    return {job.name for job in fleet.app.status().jobs if job.has_leftovers}


def test_a_result_stands_at_once_and_the_lock_is_kept_until_what_was_left_has_ended(fleet):
    fleet.write(
        LEAVERS
        + """
    PAUSE = 6
    for name, fn in JOBS.items():
        app.add_job(name, "@manual", fn, lease=4)
    """
    )
    runner = fleet.ready()
    names = [job.name for job in fleet.app.status().jobs]
    fleet.trigger(*names)
    attempts = {name: fleet.attempts(name)[0] for name in names}
    assert len(attempts) == 13 and {one.status for one in attempts.values()} == {"ok"}
    assert leftovers_of(fleet) == set(names)
    assert "left work running" in fleet.cli("status", "child").stdout
    for name in names:
        wait_until(lambda name=name: name not in leftovers_of(fleet))
        assert time.time() >= attempts[name].started_at.timestamp() + 5.9
    assert "WARNING '" not in runner.log


@pytest.mark.parametrize("owner, step", [(psutil.Process, "environ"), (family, "with_descendants")])
def test_a_shell_that_starts_its_child_and_exits_during_the_search_is_not_missed(monkeypatch, owner, step):
    leftovers = Leftovers(None, lambda pids: None)
    leftovers.has_spawned = True
    env = {**os.environ, MARK: leftovers.mark}
    shell = subprocess.Popen("read line; sleep 20 &", shell=True, stdin=subprocess.PIPE, env=env)
    original = getattr(owner, step)

    def after_the_shell_exits(*args):
        shell.communicate()
        return original(*args)

    monkeypatch.setattr(owner, step, after_the_shell_exits)
    try:
        assert leftovers.processes()
        assert shell.returncode == 0
    finally:
        leftovers.kill(detached=False)


def test_what_was_left_is_stopped_before_the_next_attempt_on_any_runner(fleet):
    fleet.write(
        LEAVERS
        + """
    import psutil

    PAUSE = 600

    def job(ctx):
        earlier = {one["pid"] for one in map(json.loads, open(os.environ["MARKS"])) if one["name"] == ctx.name}
        alive = [one for one in psutil.process_iter(["status"]) if one.info["status"] != "zombie"]
        mark("began", ctx, overlaps=[one.pid for one in alive if session_of(one.pid) in earlier])
        return JOBS[ctx.name]()

    def session_of(pid):
        try:
            return os.getsid(pid)
        except OSError:
            return None

    JOBS["pool"] = lambda: keep(multiprocessing.Pool(1)).apply_async(time.sleep, [PAUSE])
    open(os.environ["MARKS"], "a").close()
    for name in JOBS:
        app.add_job(name, "@manual", job)
    """
    )
    runners = [fleet.ready(), fleet.ready()]
    names = [job.name for job in fleet.app.status().jobs]
    for count in (1, 2):
        fleet.trigger(*names)
        assert {fleet.attempts(name, count)[-1].status for name in names} == {"ok"}
    assert [one.overlaps for one in fleet.marks("began")] == [[]] * 28
    log = "".join(runner.log for runner in runners)
    assert all(f"{name!r} has returned, but left " in log for name in names)
    assert "(sleep) running" in log and "left the thread 'Thread-1 (sleep)'" in log


def test_a_lazily_started_client_never_blocks_a_job(fleet):
    fleet.write("""
        import functools, threading

        @functools.cache
        def client(daemon):
            threading.Thread(target=threading.Event().wait, daemon=daemon).start()

        @functools.cache
        def async_client():
            return asyncio.create_task(asyncio.Event().wait())

        async def on_the_loop():
            async_client()

        for name, fn in {"thread": lambda: client(None), "daemon": lambda: client(True), "task": on_the_loop}.items():
            app.add_job(name, "*/2 * * * * *", fn, backoff=[0])
    """)
    runner = fleet.ready("--grace=0")
    for name in ("thread", "daemon", "task"):
        fleet.attempts(name, 3)
    assert runner.stop() == 0
    assert {one.status for name in ("thread", "daemon", "task") for one in fleet.attempts(name)[:3]} == {"ok"}
    assert not any(job.skipped for job in fleet.app.status().jobs)
    assert "'daemon' has returned" not in runner.log and "'task' has returned" not in runner.log


def test_a_recurring_task_that_starts_a_client_is_never_blocked_by_it_or_by_a_neighbour(fleet):
    fleet.write("""
        import functools, threading

        client = functools.cache(lambda: threading.Thread(target=threading.Event().wait).start())
        app.task("recurring", lease=10)(lambda: mark("ran") or client())
        app.task("endless", lease=10)(lambda: mark("endless") or time.sleep(600))
    """)
    endless = fleet.app.tasks.add("endless")
    fleet.ready()
    fleet.wait_for(1, "endless")
    fleet.app.tasks.add("recurring", cron="* * * * * *")
    assert len({one.pid for one in fleet.wait_for(4, "ran")[:4]}) == 4
    assert [one.retry_at == one.finished_at for one in fleet.app.tasks.get(endless).attempts] == [True]


def test_a_one_off_task_is_finished_at_once_and_what_it_left_is_stopped_later(fleet):
    fleet.write("""
        import subprocess

        app.task("leave")(lambda: subprocess.Popen(["sleep", "600"]).pid)
        app.task("neighbour")(lambda: wait_for_file("go"))
    """)
    runner = fleet.ready()
    neighbour = fleet.app.tasks.add("neighbour")
    task = fleet.finished(fleet.app.tasks.add("leave"))
    assert task.status == "ok" and is_alive(task.result)
    runner.wait_for_log(f"left process {task.result} (sleep) running")
    assert fleet.finished(fleet.app.tasks.add("leave")) and is_alive(task.result)  # The neighbour may be using it.
    fleet.touch("go")
    assert [one.status for one in fleet.finished(neighbour).attempts] == ["ok"]
    wait_until(lambda: not is_alive(task.result))


def test_what_was_left_gets_sigterm_and_time_to_act_on_it(fleet):
    fleet.write("""
        import subprocess

        @cron("job", "@manual")
        def job():
            mark("began", cleaned=os.path.exists("cleaned"))
            script = "trap 'sleep 0.5; touch cleaned; exit' TERM; echo; sleep 600 & wait"
            subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE).stdout.readline()
    """)
    fleet.ready()
    assert [fleet.app.trigger("job", wait=True).result.status for _ in range(2)] == ["ok", "ok"]
    assert [one.cleaned for one in fleet.marks("began")] == [False, True]


def test_an_idle_joblib_pool_costs_no_tick(fleet):
    fleet.write("""
        import joblib

        @cron("job", between("10ms", "20ms"))
        def job():
            assert joblib.Parallel(2)(joblib.delayed(abs)(number) for number in (-1, -2)) == [1, 2]
    """)
    runner = fleet.ready()
    attempts = fleet.attempts("job", 3, timeout=60)[:3]
    assert {one.status for one in attempts} == {"ok"} and "has not stopped" not in runner.log
    assert all((b.started_at - a.finished_at).total_seconds() < 5 for a, b in pairwise(attempts))


def test_an_isolated_job_waits_a_moment_for_its_daemons_and_a_detached_process_lives_on(fleet):
    fleet.write("""
        import subprocess, threading

        @cron("isolated", "@manual", isolate=True)
        def isolated():
            threading.Thread(target=lambda: time.sleep(0.5) or mark("daemon") or time.sleep(600), daemon=True).start()
            mark("detached", child=subprocess.Popen(["sleep", "30"], start_new_session=True).pid)
    """)
    fleet.ready()
    fleet.trigger("isolated")
    (daemon,), (detached,) = fleet.wait_for(1, "daemon"), fleet.marks("detached")
    wait_until(lambda: not is_alive(daemon.pid) and not leftovers_of(fleet))
    assert is_alive(detached.child)
    os.kill(detached.child, signal.SIGKILL)


def test_an_isolated_jobs_result_does_not_wait_for_a_slow_exit(fleet):
    fleet.write("""
        app.add_job("isolated", "@manual", lambda: mark("ran"), isolate=True)
        app.on("shutdown")(lambda: wait_for_file("go"))
    """)
    runner = fleet.ready()
    assert fleet.app.trigger("isolated", wait=True).result.status == "ok"
    assert is_alive(fleet.marks("ran")[0].pid)
    fleet.trigger("isolated")
    fleet.touch("go")
    assert not is_alive(fleet.wait_for(2, "ran")[0].pid) and "has returned, but" not in runner.log


def test_once_waits_for_what_was_left_only_for_its_grace(fleet):
    fleet.write("""
        import threading

        @cron("job", between("1h", "2h"))
        def job():
            threading.Timer(0.3, mark, ["soon"]).start()
            threading.Timer(600, mark, ["never"]).start()
    """)
    result = fleet.cli("run", "jobs", "--once", "--grace=1.5s")
    assert result.returncode == 0 and "all that was due has run" in result.stderr
    assert [one.what for one in fleet.marks()] == ["soon"] and not leftovers_of(fleet)


def test_a_fork_does_not_hang_a_neighbours_subprocess(fleet):
    fleet.write("""
        import multiprocessing, subprocess

        @app.task("spawn")
        def spawn():
            while not os.path.exists("forked"):
                subprocess.run(["true"])
                mark("spawned")

        @app.task("fork")
        def fork():
            for _ in range(20):
                multiprocessing.Process(target=time.sleep, args=[600]).start()
                time.sleep(0.005)
            open("forked", "w").close()
    """)
    fleet.ready()
    spawn = fleet.app.tasks.add("spawn")
    fleet.wait_for(1, "spawned")
    fleet.app.tasks.add("fork")
    assert fleet.finished(spawn).status == "ok"


def test_what_libraries_keep_for_later_holds_no_lock(fleet):
    fleet.write("""
        import functools, http.server, logging.handlers, multiprocessing, multiprocessing.pool, queue, threading
        from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
        import httpx2

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_GET(self):
                self.send_response(204)
                self.end_headers()

        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        URL = f"http://127.0.0.1:{server.server_port}/"
        spawning = multiprocessing.get_context("spawn")

        @functools.cache
        def lazily(make, *args, **options):
            return make(*args, **options)

        def listener():
            one = logging.handlers.QueueListener(queue.Queue())
            one.start()
            return one

        def spawned_pool():
            with spawning.Pool(1) as pool:
                pool.map(abs, [1])

        def abandoned_pool():
            with multiprocessing.Pool(1) as pool:
                pool.apply_async(time.sleep, [600])

        def terminated():
            for _ in range(20):
                process = multiprocessing.Process(target=time.sleep, args=[600])
                process.start()
                process.terminate()
                process.join()

        async def async_client():
            await lazily(httpx2.AsyncClient, trust_env=False, verify=False).get(URL)

        for name, fn in {
            "thread_pool": lambda: lazily(ThreadPoolExecutor).submit(int).result(),
            "process_pool": lambda: lazily(ProcessPoolExecutor, 1).submit(os.system, "true").result(),
            "spawned_pool": spawned_pool,
            "threads": lambda: lazily(multiprocessing.pool.ThreadPool, 1).map(abs, [1]),
            "queue": lambda: lazily(multiprocessing.Queue).put(1),
            "listener": lambda: lazily(listener),
            "daemon": lambda: threading.Thread(target=lambda: time.sleep(600), daemon=True).start(),
            "abandoned_pool": abandoned_pool,
            "terminated": terminated,
            "client": lambda: lazily(httpx2.Client, trust_env=False, verify=False).get(URL),
            "async_client": async_client,
        }.items():
            app.add_job(name, "@manual", fn)
    """)
    runner = fleet.ready()
    for job in fleet.app.status().jobs:
        for count in (1, 2):
            fleet.trigger(job.name)
            assert fleet.attempts(job.name, count)[-1].error is None
    wait_until(lambda: not leftovers_of(fleet))
    assert "has returned, but" not in runner.log
    family = runner.family()
    assert runner.stop() == 0
    wait_until(lambda: not any(is_alive(one.pid) for one in family))
