"""Hosts that are real processes: isolation, forks, Ctrl-C and exits."""

import signal
import subprocess
import sys

import psutil
import pytest

from cronkit import App
from tests.embedded.tools import history, wait_for_attempts

ISOLATED = """
    @app.around
    def wrap(ctx):
        mark("around", ctx)
        yield

    @app.task("crash", isolate=True, backoff=[])
    def crash(ctx):
        mark("crash", ctx)
        os._exit(7)

    @cron("fine", between("1h", "2h"), isolate=True)
    async def fine(ctx):
        mark("fine", ctx)
        ctx.add_task("crash")

    def later(ctx, word):
        mark(word, ctx)

    def main():
        with app.running():
            while not app.tasks.count(status="failed"):
                time.sleep(0.02)
            app.add_job("later", between("1h", "2h"), later, args={"word": "added"}, isolate=True)
            while "added" not in open(os.environ["MARKS"]).read():
                time.sleep(0.02)
        mark("host")

    if __name__ == "__main__":
        main()
"""


@pytest.mark.parametrize("arguments", [["-c", "import jobs; jobs.main()"], ["jobs.py"]], ids=["module", "script"])
def test_isolated_attempts_get_processes_of_their_own(fleet, arguments):
    fleet.write(ISOLATED)
    host = fleet.spawn([sys.executable, *arguments])
    assert host.process.wait(60) == 0
    marks = [mark for mark in fleet.marks() if mark.what != "around"]
    assert [mark.what for mark in marks] == ["fine", "crash", "added", "host"]
    assert len({mark.pid for mark in marks}) == 4
    assert [mark.pid for mark in fleet.marks("around")] == [mark.pid for mark in marks[:3]]
    assert "exited with code 7" in next(App(fleet.url).tasks.list()).error
    assert not any(psutil.pid_exists(mark.pid) for mark in marks)


def test_an_isolated_job_that_ignores_its_timeout_is_killed_under_an_unguarded_run_due(fleet):
    fleet.write("""
        @cron("stubborn", between("1h", "2h"), isolate=True, timeout="200ms")
        def stubborn(ctx):
            mark("start", ctx)
            time.sleep(600)

        mark("host", failed=app.run_due().failed)
    """)
    assert fleet.spawn([sys.executable, "jobs.py"]).process.wait(60) == 0
    start, host = fleet.marks()
    assert host.failed == 1
    assert not psutil.pid_exists(start.pid)
    assert [entry.status for entry in history(App(fleet.url), "stubborn")] == ["timed_out"]


def test_an_isolated_job_in_a_packages_main_module_may_import_from_its_package(fleet):
    (fleet.folder / "package").mkdir()
    fleet.write("", module="package/other")
    fleet.write(
        """
        from . import other

        @cron("job", between("1h", "2h"), isolate=True)
        def job(): ...

        assert app.run_due().ok == 1
        """,
        module="package/__main__",
    )
    assert fleet.spawn([sys.executable, "-m", "package"]).process.wait(60) == 0


def test_isolating_code_that_has_no_file_is_refused():
    typed = "import cronkit\ndef f(): ...\napp = cronkit.App('memory://')\napp.add_job('j', '@daily', f, isolate=True)"
    result = subprocess.run([sys.executable, "-c", f"{typed}\napp.start()"], capture_output=True, text=True)
    assert "not read from a file" in result.stderr


def test_a_forked_child_leaves_its_parents_runner_alone_and_may_start_its_own(fleet, store_url):
    fleet.write("""
        import sys

        @cron("job", between("10ms", "20ms"))
        def job(ctx):
            mark("run", ctx)

        def wait_for_a_run_here():
            marks = lambda: open(os.environ["MARKS"]).read().count(f'"pid": {os.getpid()},')
            mark("waiting")
            before = marks()
            while marks() == before:
                time.sleep(0.01)

        app.start()
        wait_for_a_run_here()
        for child_runs in (False, True):
            if (child := os.fork()) == 0:
                if child_runs:
                    app.stop()
                    app.task("only-here")(lambda: None)
                    with app.running():
                        task = app.tasks.add("only-here")
                        while app.tasks.get(task).status != "ok":
                            time.sleep(0.01)
                sys.exit(0)
            assert os.waitpid(child, 0)[1] == 0
            wait_for_a_run_here()
            assert [runner.pid for runner in app.status().runners] == [os.getpid()]
    """)
    host = fleet.spawn([sys.executable, "jobs.py"], {"CRONKIT_URL": store_url})
    assert host.process.wait(60) == 0
    assert "Traceback" not in host.log
    ticks = [mark.tick for mark in fleet.marks("run")]
    assert len(ticks) == len(set(ticks))


@pytest.mark.parametrize("ending", ["app.run()", "app.start(); time.sleep(600)"])
def test_ctrl_c_lets_a_run_finish(fleet, ending):
    fleet.write(f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background shell would have it ignored.

        @cron("job", between("1h", "2h"))
        def job(ctx):
            mark("start")
            while app._embedded.is_running:
                time.sleep(0.01)
            time.sleep(0.2)

        try:
            {ending}
        finally:
            mark("end", attempts=len(app.history("job")))
    """)
    host = fleet.spawn([sys.executable, "jobs.py"])
    fleet.wait_for(1, "start")
    host.process.send_signal(signal.SIGINT)
    host.process.wait(60)
    assert fleet.marks("end")[0].attempts == (ending == "app.run()")  # Otherwise the wait comes at exit.
    assert wait_for_attempts(App(fleet.url), "job")[0].status == "ok"
