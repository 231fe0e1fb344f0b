"""What a job starts is part of its attempt. What a library keeps for later is not."""

from tests.support import wait_until
from tests.support.fleet import is_alive

LEAVERS = """
    import multiprocessing, subprocess, threading
    from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

    kept = []

    def keep(thing):
        kept.append(thing)
        return thing

    async def task():
        keep(asyncio.create_task(nap()))

    async def nap():
        await asyncio.sleep(PAUSE)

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
        "task": task,
    }
"""


def test_an_attempt_lasts_until_what_it_left_has_ended(fleet):
    fleet.write(
        LEAVERS
        + """
    PAUSE = 0.7
    JOBS |= {
        "thread": lambda: threading.Thread(target=lambda: time.sleep(PAUSE)).start(),
        "library_thread": lambda: threading.Thread(target=time.sleep, args=[PAUSE]).start(),
        "timer": lambda: threading.Timer(PAUSE, int).start(),
        "thread_pool": lambda: keep(ThreadPoolExecutor()).submit(time.sleep, PAUSE),
        "process_pool": lambda: keep(ProcessPoolExecutor(1)).submit(time.sleep, PAUSE),
        "pool": lambda: keep(multiprocessing.Pool(1)).apply_async(time.sleep, [PAUSE]),
        "executor_from_loop": executor_from_loop,
    }
    for name, fn in JOBS.items():
        app.add_job(name, "@manual", fn)
    """
    )
    fleet.ready()
    names = [job.name for job in fleet.app.status().jobs]
    fleet.trigger(*names)
    attempts = {name: fleet.attempts(name)[0] for name in names}
    assert len(attempts) == 14
    assert {name: one for name, one in attempts.items() if one.status != "ok" or one.duration < 0.69} == {}


def test_an_abort_stops_what_was_left(fleet):
    fleet.write(
        LEAVERS
        + """
    PAUSE = 600
    for name, fn in JOBS.items():
        app.add_job(name, "@manual", fn)
    """
    )
    runner = fleet.ready()
    names = [job.name for job in fleet.app.status().jobs]
    fleet.trigger(*names)
    for name in names:
        runner.wait_for_log(f"{name!r} has returned, but keeps its lock")
    family = runner.family()
    for name in names:
        fleet.app.abort(name)
    assert [fleet.attempts(name)[0].status for name in names] == ["aborted"] * 7
    assert "has not stopped" not in runner.log
    assert len([one for one in family if is_alive(one.pid)]) == 3


def test_a_fork_does_not_hang_a_neighbours_subprocess(fleet):
    fleet.write("""
        import multiprocessing, subprocess

        @cron("spawn", "@manual")
        def spawn():
            while not os.path.exists("forked"):
                subprocess.run(["true"])
                mark("spawned")

        @cron("fork", "@manual")
        def fork():
            for _ in range(20):
                multiprocessing.Process(target=time.sleep, args=[600]).start()
                time.sleep(0.005)
            open("forked", "w").close()
    """)
    fleet.ready()
    fleet.trigger("spawn")
    fleet.wait_for(1, "spawned")
    fleet.trigger("fork")
    assert fleet.attempts("spawn")[0].status == "ok"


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
            "pool": lambda: list(lazily(multiprocessing.Pool, 1).imap(abs, [1, 2])),
            "spawned_pool": lambda: lazily(spawning.Pool, 1).map(abs, [1]),
            "threads": lambda: lazily(multiprocessing.pool.ThreadPool, 1).map(abs, [1]),
            "manager": lambda: lazily(multiprocessing.Manager).dict(),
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
    family = runner.family()
    assert runner.stop() == 0
    wait_until(lambda: not any(is_alive(one.pid) for one in family))
