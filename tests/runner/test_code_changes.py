"""A runner runs one version of the code, whatever happens on disk."""

import os
import shutil
import signal

import pytest

from tests.support import wait_until


@pytest.mark.parametrize("options", [[], ["--no-fork"]], ids=["forked", "afresh"])
def test_a_pull_changes_nothing_under_a_live_runner(fleet, options):
    (package := fleet.folder / "lib/shop").mkdir(parents=True)
    (package / "lazy.py").write_text("VERSION = 1")
    fleet.write("""
        @app.task("old", isolate=True, backoff=[])
        def old():
            from lib.shop import lazy

            return lazy.VERSION
    """)
    fleet.ready(*options)
    fleet.write("app.task('new')(lambda: None); import broken")
    (package / "lazy.py").write_text("VERSION = 2")
    results = [fleet.finished(fleet.app.tasks.add("old")).result for _ in range(2)]
    shutil.rmtree(package)
    assert [*results, fleet.finished(fleet.app.tasks.add("old")).result] == [1, 1, 1]
    assert fleet.app.health()


def test_a_worker_that_cannot_import_takes_no_work_and_fails_health_until_it_can(fleet):
    fleet.write("""
        import threading

        if os.path.exists("broken"):
            threading.Thread(target=time.sleep, args=[60]).start()
            raise RuntimeError("half deployed")

        app.task("work", backoff=[])(lambda: os.getpid())
    """)
    runner = fleet.ready("--no-fork")
    pid = fleet.finished(fleet.app.tasks.add("work")).result
    fleet.touch("broken")
    os.kill(pid, signal.SIGKILL)
    runner.wait_for_log("RuntimeError: half deployed")
    task = fleet.app.tasks.add("work")
    wait_until(lambda: not fleet.app.health(), 30)
    assert runner.log.count("RuntimeError: half deployed") == 1 and not fleet.app.tasks.get(task).attempts
    (fleet.folder / "broken").unlink()
    assert fleet.finished(task).status == "ok"
    wait_until(fleet.app.health)


def test_a_library_that_changes_under_a_runner_that_cannot_fork_is_named(fleet):
    (libraries := fleet.folder / "env-1/site-packages").mkdir(parents=True)
    (libraries / "library.py").write_text("VERSION = 1")
    fleet.write("import library\napp.task('work', isolate=True)(lambda: library.VERSION)")
    runner = fleet.ready("--no-fork", env={"PYTHONPATH": str(libraries)})
    (libraries / "library.py").write_text("VERSION = 20")
    fleet.app.tasks.add_many([{"name": "work"}] * 3)
    runner.wait_for_log("library.py has changed since this runner did")
    wait_until(lambda: not fleet.app.health(), 30)
    assert {task.result for task in fleet.app.tasks.list() if task.attempts} <= {1}
    assert fleet.app.tasks.count(status="pending") >= 1


def test_what_a_later_import_does_not_declare_is_left_to_other_runners(fleet):
    fleet.write("""
        for name in ["kept", *["gone"] * (not os.path.exists("edited"))]:
            app.task(name, isolate=True)(lambda: None)
    """)
    runner = fleet.ready("--no-fork")
    fleet.touch("edited")
    fleet.finished(fleet.app.tasks.add("kept"))
    runner.wait_for_log("no longer declares 'gone'")
    gone = fleet.app.tasks.add("gone")
    assert fleet.finished(fleet.app.tasks.add("kept")).status == "ok"
    wait_until(lambda: not fleet.app.health())
    assert fleet.app.tasks.get(gone).attempts == []
