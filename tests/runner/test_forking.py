"""Workers are forked from one import, unless that would share a connection or lose a thread."""

import http.server
import os
import signal
import threading

import psutil
import pytest

from tests.support import wait_until
from tests.support.fleet import is_alive

AFRESH = "imports the app afresh"


def run_three(fleet, source, *options):
    """Three jobs, side by side, each of which marks what `work` returns. Gives the results and the log."""
    fleet.write(source)
    with (fleet.folder / "jobs.py").open("a") as file:
        file.write("\nfor name in 'abc':\n    app.add_job(name, between('1h', '2h'), lambda: mark('ran', got=work()))")
    result = fleet.cli("run", "jobs", "--once", *options)
    assert result.returncode == 0, result.stderr
    assert len({one.pid for one in fleet.marks("ran")}) == 3
    return [one.got for one in fleet.marks("ran")], result.stderr


CONNECTING = {
    "psycopg": "import psycopg\ndb = psycopg.connect(URL)\nask = lambda sql: db.execute(sql).fetchone()",
    "sqlalchemy": """
import sqlalchemy
engine = sqlalchemy.create_engine(URL.replace("postgresql:", "postgresql+psycopg:"))
def ask(sql):
    with engine.connect() as connection:
        return connection.exec_driver_sql(sql).one()
""",
    "django": """
import django, django.conf, django.db, psycopg
parts = {name.upper(): value for name, value in psycopg.conninfo.conninfo_to_dict(URL).items()}
database = {"ENGINE": "django.db.backends.postgresql", "NAME": parts["DBNAME"], **parts}
django.conf.settings.configure(DATABASES={"default": database})
django.setup()
def ask(sql):
    with django.db.connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchone()
""",
}


@pytest.mark.parametrize("library", CONNECTING)
def test_a_connection_that_the_import_opens_is_never_shared(fleet, postgresql_url, library):
    work = "ask('select 1')\nwork = lambda: ask('select pg_backend_pid(), pg_sleep(0.1)')[0]"
    backends, log = run_three(fleet, f"URL = {postgresql_url!r}\n{CONNECTING[library]}\n{work}")
    assert len(set(backends)) == 3
    assert log.count(AFRESH) == 1 and "leaves a connection to" in log


@pytest.mark.parametrize("library", ["sqlalchemy", "django"])
def test_a_library_that_connects_on_first_use_is_forked(fleet, postgresql_url, library):
    work = "mark('imported')\nwork = lambda: ask('select pg_backend_pid()')[0]"
    backends, log = run_three(fleet, f"URL = {postgresql_url!r}\n{CONNECTING[library]}\n{work}")
    assert len(set(backends)) == 3 and len(fleet.marks("imported")) == 1 and AFRESH not in log


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (
            "import sqlite3\ndb = sqlite3.connect('app.db')\ndb.execute('pragma user_version')\nwork = lambda: 1",
            "app.db",
        ),
        ("file = open('jobs.py', 'rb', buffering=0)\nwork = lambda: file.tell() + len(file.read(1))", "jobs.py open"),
        (
            "import concurrent.futures as cf\npool = cf.ThreadPoolExecutor(1)\npool.submit(int)\n"
            "work = lambda: pool.submit(int, 1).result(10)",
            "the thread 'ThreadPoolExecutor'",
        ),
        (
            "loop = asyncio.get_event_loop()\nasync def same(): return asyncio.get_running_loop() is loop\n"
            "app.on('startup')(same)\nwork = lambda: int(asyncio.run_coroutine_threadsafe(same(), loop).result(10))",
            "event loop",
        ),
    ],
    ids=["database", "file", "thread", "loop"],
)
def test_what_a_fork_would_break_is_named(fleet, source, words):
    results, log = run_three(fleet, source)
    assert results == [1, 1, 1] and log.count(AFRESH) == 1 and words in log


def test_a_file_that_a_thread_has_open_for_a_moment_does_not_stop_forking(fleet):
    source = """
        import threading

        def watch():
            while True:
                with open("jobs.py"):
                    time.sleep(0.05)
                time.sleep(0.03)

        def start():
            threading.Thread(target=watch, daemon=True).start()

        start()
        os.register_at_fork(after_in_child=start)
        work = int
    """
    assert AFRESH not in run_three(fleet, source)[1]


def test_sentry_opentelemetry_and_numpy_work_in_forks(fleet):
    events = []

    class Sentry(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            events.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Sentry) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        draws, log = run_three(
            fleet,
            f"""
            import numpy, numpy.random, sentry_sdk
            from opentelemetry import trace
            from opentelemetry.sdk.trace import TracerProvider
            from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter

            class Marks(SpanExporter):
                def export(self, spans):
                    for span in spans:
                        mark("span", span=span.name)

            trace.set_tracer_provider(provider := TracerProvider())
            provider.add_span_processor(BatchSpanProcessor(Marks(), schedule_delay_millis=10))
            sentry_sdk.init(
                "http://key@127.0.0.1:{server.server_port}/1", auto_enabling_integrations=False, http_proxy=""
            )
            matrix = numpy.ones((300, 300))
            matrix @ matrix
            mark("imported")

            def work():
                trace.get_tracer("app").start_span(name := str(os.getpid())).end()
                while f'"span": "{{name}}"' not in open(os.environ["MARKS"]).read():  # Only its thread can do that.
                    time.sleep(0.01)
                sentry_sdk.capture_message("hello")
                assert (matrix @ matrix)[0, 0] == 300
                return numpy.random.random()
            """,
        )
        server.shutdown()
    assert len(fleet.marks("imported")) == 1 and AFRESH not in log
    assert len(set(draws)) == 3 and len(events) >= 3 and len(fleet.marks("span")) == 6


def test_forks_neither_lose_nor_repeat_buffered_writes_and_keep_the_imports_temporary_folder(fleet):
    fleet.write("""
        import tempfile

        folder, journal = tempfile.TemporaryDirectory(), open("journal", "a")
        journal.write("imported\\n")
        mark("imported", folder=folder.name)
        app.tasks.add_many([{"name": "work"}] * 3)

        @app.task("work", isolate=True, concurrency=1, backoff=[])
        def work():
            journal.write(f"{os.path.isdir(folder.name)}\\n")
    """)
    result = fleet.cli("run", "jobs", "--once")
    assert (fleet.folder / "journal").read_text().split() == ["imported", "True", "True", "True"]
    assert AFRESH not in result.stderr and not os.path.exists(fleet.marks("imported")[0].folder)


def test_no_fork_imports_the_app_in_each_worker(fleet):
    importers, log = run_three(fleet, "importer = os.getpid()\nwork = lambda: importer", "--no-fork")
    assert len(set(importers)) == 3 and AFRESH not in log


def test_a_connection_that_a_thread_opens_later_ends_the_forking(fleet, redis_server):
    fleet.write(f"""
        import socket, threading

        def connect_later():
            global connection
            while not (os.getpid() == importer and os.path.exists("connect")):
                time.sleep(0.02)
            connection = socket.create_connection(("127.0.0.1", {redis_server.port}))
            mark("connected")
            time.sleep(600)

        def start():
            threading.Thread(target=connect_later, daemon=True).start()

        importer = os.getpid()
        start()
        os.register_at_fork(after_in_child=start)
        app.add_job("job", "@manual", lambda: mark("ran", importer=importer), isolate=True)
    """)
    runner = fleet.ready()
    fleet.app.trigger("job", wait=True)
    fleet.touch("connect")
    fleet.wait_for(1, "connected")
    assert [fleet.app.trigger("job", wait=True).result.status for _ in range(2)] == ["ok", "ok"]
    first, _, last = fleet.marks("ran")
    assert first.importer != first.pid and last.importer == last.pid and runner.log.count(AFRESH) == 1


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_lost_template_or_parent_of_guards_costs_no_attempt(fleet, number):
    fleet.write("""
        mark("imported")
        app.add_job("long", "@manual", lambda: mark("began") or wait_for_file("go"))
        app.add_job("fresh", "@manual", lambda: None, isolate=True)
    """)
    runner = fleet.ready()
    fleet.trigger("long")
    (began,), template = fleet.wait_for(1, "began"), fleet.marks("imported")[0].pid
    for pid in (runner.guards()[began.pid].ppid(), template):
        psutil.Process(pid).send_signal(number)
    assert [fleet.app.trigger("fresh", wait=True).result.status for _ in range(3)] == ["ok"] * 3
    fleet.touch("go")
    assert fleet.attempts("long")[0].status == "ok"
    wait_until(lambda: not is_alive(template))
