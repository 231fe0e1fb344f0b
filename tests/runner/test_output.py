"""What is stored of an attempt's output, and what becomes of the runner's own."""

import signal
import subprocess

import pytest

from tests.support import wait_until
from tests.support.fleet import CRONKIT

CARD = "4242424242424242"


def test_the_output_of_subprocesses_and_c_code_is_stored_and_a_trap_runs(fleet):
    fleet.write("""
        import ctypes, resource, subprocess

        @cron("script", "@manual", timeout=1)
        def script():
            subprocess.run(["sh", "-c", "trap 'echo cleaning up >&2; exit' TERM; echo working; sleep 600 & wait"])

        @cron("native", "@manual")
        def native():
            ctypes.CDLL(None).printf(b"from C, caf\\\\xe9")

        @cron("crash", "@manual")
        def crash():
            print("last words")
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            ctypes.string_at(0)
    """)
    fleet.ready()
    fleet.trigger("script", "native", "crash")
    assert fleet.output("script", "cleaning up").startswith("working\n")
    assert fleet.attempts("script")[0].duration < 5
    assert fleet.output("native", "from C").startswith("from C, caf")
    assert fleet.output("crash", "in crash").startswith("last words\n")


@pytest.mark.parametrize(
    ("handlers", "shown"),
    [
        ("[masked(logging.StreamHandler())]", True),
        ("[masked(logging.FileHandler('log'))]", True),
        ("[formatted(logging.FileHandler('log'))]", True),
        ("[HidingHandler('log')]", True),
        ("[logging.FileHandler('audit'), formatted(logging.StreamHandler())]", True),
        ("[logging.FileHandler('audit'), masked(logging.FileHandler('log'))]", False),
        ("[queued(masked(logging.FileHandler('log')))]", False),
    ],
)
def test_what_the_apps_logging_hides_is_not_stored(fleet, handlers, shown):
    fleet.write(f"""
        import logging, logging.handlers, queue

        def hide(record):
            record.msg, record.args = record.getMessage().replace("{CARD}", "****"), ()
            return "secret" not in record.msg

        def masked(handler):
            handler.addFilter(hide)
            return handler

        class Hiding(logging.Formatter):
            def format(self, record):
                return super().format(record).replace("{CARD}", "****").replace("secret", "")

        class HidingHandler(logging.FileHandler):
            def format(self, record):
                return super().format(record).replace("{CARD}", "****").replace("secret", "")

        def formatted(handler):
            handler.setFormatter(Hiding())
            return handler

        def queued(handler):
            logging.handlers.QueueListener(records := queue.Queue(), handler).start()
            return logging.handlers.QueueHandler(records)

        logging.basicConfig(handlers={handlers}, level="INFO")

        def charge(ctx):
            ctx.log.info("charging %s", "{CARD}")
            logging.warning("a secret")
            print("done")

        app.add_job("job", between("1h", "2h"), charge)
        app.task("task")(charge)
    """)
    task = fleet.app.tasks.add("task")
    assert fleet.cli("run", "jobs", "--once").returncode == 0
    for (log,) in (fleet.app.logs("job"), fleet.app.logs(task=task)):
        assert CARD not in log.text and "secret" not in log.text
        assert (log.text.count("charging ****"), log.text.count("done")) == (shown, 1)


def test_capture_false_stores_nothing_and_says_so(fleet):
    fleet.write("""
        def work():
            print("private")
            raise ValueError

        app.add_job("job", between("1h", "2h"), work, capture=False)
        app.task("task", backoff=[], capture=False)(work)
    """)
    task = fleet.app.tasks.add("task")
    assert fleet.cli("run", "jobs", "--once").stdout == "private\n" * 2
    assert fleet.app.logs("job") == fleet.app.logs(task=task) == []
    assert fleet.cli("check", "jobs").stdout.count("capture=False") == 2
    assert "capture=False" in fleet.cli("status").stdout


@pytest.mark.parametrize("reader", ["stalls", "leaves"])
def test_jobs_go_on_whatever_the_reader_of_the_output_does(fleet, reader):
    fleet.write("""
        import subprocess, sys

        def work():
            print("x" * 200_000)
            print("y" * 200_000, file=sys.stderr)
            subprocess.run(["seq", "50000"], check=True)
            mark("printed")

        app.add_job("job", between("10ms", "20ms"), work)
        app.task("task")(work)
    """)
    task, pipe = fleet.app.tasks.add("task"), subprocess.PIPE
    with subprocess.Popen(
        [CRONKIT, "run", "jobs"], cwd=fleet.folder, env=fleet.env, stdout=pipe, stderr=pipe
    ) as runner:
        try:
            if reader == "leaves":
                runner.stdout.close(), runner.stderr.close()
            fleet.wait_for(5, "printed")
            assert [one.status for one in (*fleet.attempts("job", 3)[:3], *fleet.finished(task).attempts)] == ["ok"] * 4
            runner.send_signal(signal.SIGTERM)
            assert wait_until(lambda: runner.poll() is not None) and runner.returncode == 0
        finally:
            runner.kill()


def test_a_reader_that_keeps_up_loses_nothing(fleet):
    fleet.write("""
        import subprocess

        app.add_job("dump", between("1h", "2h"), lambda: subprocess.run("head -c 100000000 /dev/zero", shell=True))
    """)
    command = f"{CRONKIT} run jobs --once | wc -c"
    assert int(subprocess.check_output(command, shell=True, cwd=fleet.folder, env=fleet.env)) == 100_000_000
