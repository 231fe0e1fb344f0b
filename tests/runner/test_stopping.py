"""Timeouts, aborts and crashes."""

import os
import re
import signal
import socket
import sys
from pathlib import Path

import psutil

from cronkit.runner.processes import guard_process
from cronkit.runner.processes.guard import socket_pair
from cronkit.runner.processes.process_worker import Sender
from tests.support import wait_until
from tests.support.fleet import is_alive


def test_timeouts_are_enforced_on_any_code(fleet):
    fleet.write("""
        import re, subprocess

        @cron("polite", "@manual", timeout=0.2, backoff=[0])
        def polite(ctx):
            mark("began", ctx)
            ctx.signal.wait(60)

        @cron("cancelled", "@manual", timeout=0.2)
        async def cancelled():
            await asyncio.sleep(60)

        @cron("deaf", "@manual", timeout=0.2)
        def deaf(ctx):
            mark("began", ctx, child=subprocess.Popen(["sleep", "60"]).pid)
            time.sleep(60)

        @cron("gil", "@manual", timeout=0.2, isolate=True)
        def gil(ctx):
            mark("began", ctx)
            re.match("(a+)+$", "a" * 99 + "b")
    """)
    runner = fleet.ready()
    fleet.trigger("polite", "cancelled", "deaf", "gil")
    attempts = {name: fleet.attempts(name)[0] for name in ("polite", "cancelled", "deaf", "gil")}
    assert {(one.status, one.error) for one in attempts.values()} == {("timed_out", "timed out after 200ms")}
    assert attempts["polite"].duration < 5 and attempts["cancelled"].duration < 5
    assert 5 <= attempts["deaf"].duration < 10 and 5 <= attempts["gil"].duration < 10
    assert len(fleet.attempts("polite", 2)) == 2
    (deaf,), (gil,) = fleet.marks("began", name="deaf"), fleet.marks("began", name="gil")
    assert not any(map(is_alive, [deaf.pid, deaf.child, gil.pid]))
    for name in ("polite", "cancelled", "deaf", "gil"):
        assert re.search(rf'jobs.py", line \d+,? in {name}', runner.log) and fleet.output(name, f"in {name}")


def test_a_cancelled_task_that_will_not_stop_keeps_its_lock_until_its_neighbours_finish(fleet):
    fleet.write("""
        @app.task("stubborn")
        async def stubborn(ctx):
            mark("began", ctx)
            while True:
                try:
                    await asyncio.sleep(60)
                except asyncio.CancelledError:
                    pass

        @app.task("neighbour")
        def neighbour(ctx):
            mark("began", ctx)
            wait_for_file("go")

        app.task("newcomer")(lambda: mark("newcomer"))
    """)
    runner, tasks = fleet.ready(), fleet.app.tasks
    stubborn, neighbour = tasks.add("stubborn"), tasks.add("neighbour")
    (pid,) = {one.pid for one in fleet.wait_for(2, "began")}
    tasks.cancel(stubborn)
    runner.wait_for_log("It is killed once the runs beside it have finished")
    assert fleet.finished(tasks.add("newcomer")).status == "ok"
    assert fleet.marks("newcomer")[0].pid != pid
    assert tasks.get(stubborn).status == "running"
    fleet.touch("go")
    assert [one.status for one in fleet.finished(neighbour).attempts] == ["ok"]
    assert fleet.finished(stubborn).status == "cancelled"
    assert not is_alive(pid)


def test_a_held_gil_or_a_blocked_loop_keeps_its_lease(fleet):
    fleet.write("""
        import ctypes

        @cron("gil", "@manual", lease=3, backoff=[0])
        def gil():
            mark("gil")
            ctypes.PyDLL(None).sleep(5)

        async def block():
            time.sleep(4)

        @app.task("blocker")
        async def blocker():
            await asyncio.gather(block())

        @app.task("innocent")
        async def innocent():
            await asyncio.sleep(1)
    """)
    runner = fleet.ready()
    fleet.trigger("gil")
    ids = fleet.app.tasks.add_many([{"name": "innocent"}, {"name": "blocker"}])
    assert [fleet.attempts("gil")[0].status, *(fleet.finished(one).status for one in ids)] == ["ok"] * 3
    assert len(fleet.marks("gil")) == 1
    assert runner.log.count("has blocked the event loop") == 1
    assert "'blocker' has blocked the event loop" in runner.log


def test_exits_and_crashes_are_failures_and_the_runner_goes_on(fleet):
    fleet.write("""
        import ctypes, resource, sys

        class Empty(Exception):
            def __len__(self):
                return 0

        def empty():
            raise Empty

        async def async_exit():
            sys.exit("no")

        def segfault():
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            ctypes.string_at(0)

        def fork():
            for leave in (sys.exit, lambda: None):
                if (pid := os.fork()) == 0:
                    return leave()
                assert os.waitpid(pid, 0)[1] == 0

        def crash_once(ctx):
            if ctx.attempt == 1:
                os._exit(7)

        for fn in (empty, async_exit, segfault, fork):
            app.add_job(fn.__name__, "@manual", fn)
        app.add_job("exit", "@manual", lambda: sys.exit(3))
        app.add_job("crash_once", "@manual", crash_once, backoff=[0])
    """)
    fleet.ready()
    names = ["exit", "async_exit", "empty", "fork", "segfault", "crash_once"]
    results = [fleet.app.trigger(name, wait=True).result for name in names]
    assert [(one.status, one.error) for one in results] == [
        ("failed", "SystemExit: 3"),
        ("failed", "SystemExit: no"),
        ("failed", "Empty"),
        ("ok", None),
        ("lost", "its worker was killed by signal 11 (Segmentation fault)"),
        ("ok", None),
    ]
    assert fleet.attempts("crash_once")[0].error == "its worker exited with code 7"


def test_a_killed_or_frozen_worker_or_guard_is_replaced(fleet):
    fleet.write("""
        import subprocess

        @cron("job", "@manual", lease=3, backoff=[0] * 5)
        def job(ctx):
            mark("began", ctx, child=subprocess.Popen(["sleep", "60"]).pid)
            time.sleep(60)
    """)
    runner = fleet.ready()

    def guard_of(pid):
        return runner.guards()[pid].pid

    fleet.trigger("job")
    faults = [(find, number) for number in (signal.SIGKILL, signal.SIGSTOP) for find in (int, guard_of)]
    for count, (find, number) in enumerate(faults, 1):
        began = fleet.wait_for(count, "began")[-1]
        os.kill(find(began.pid), number)
        fleet.wait_for(count + 1, "began")
        assert not is_alive(began.pid) and not is_alive(began.child)
    assert [one.status for one in fleet.attempts("job", 4)] == ["lost"] * 4

    family = runner.family()[1:]
    runner.process.kill()
    wait_until(lambda: not any(is_alive(one.pid) for one in family))


def test_an_idle_worker_with_a_frozen_guard_starts_nothing(fleet):
    fleet.write("""
        @cron("job", "@manual")
        def job():
            mark("ran")
    """)
    runner = fleet.ready()
    fleet.app.trigger("job", wait=True)
    guard = runner.guards()[fleet.marks("ran")[0].pid]
    guard.suspend()
    result = fleet.app.trigger("job", wait=True).result
    assert (result.status, result.attempt) == ("ok", 1)
    first, second = fleet.marks("ran")
    assert first.pid != second.pid
    wait_until(lambda: not psutil.pid_exists(guard.pid))


def test_a_guard_kills_subprocesses_where_the_kernel_signals_only_the_worker(fleet):
    """As gVisor's does. The coordinator is frozen, so it cannot help."""
    script = Path(guard_process.__file__).read_text()
    assert "F_SETOWN, -worker" in script
    (fleet.folder / "gvisor.py").write_text(script.replace("F_SETOWN, -worker", "F_SETOWN, worker"))
    fleet.write("""
        import subprocess

        @cron("job", "@manual", lease=3)
        def job():
            commands = ["sleep", "60"], ["timeout", "60", "sleep", "60"]  # The second makes a group of its own.
            mark("began", children=[subprocess.Popen(command).pid for command in commands])
            time.sleep(60)
    """)
    patch = "from cronkit.runner.processes import guard; guard._SCRIPT = 'gvisor.py'"
    runner = fleet.spawn([sys.executable, "-c", f"{patch}; from cronkit.cli import main; main()", "run", "jobs"])
    runner.wait_for_log("Job job")
    wait_until(lambda: fleet.cli("trigger", "job").returncode == 0)
    (began,) = fleet.wait_for(1, "began")
    runner.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: not any(map(is_alive, [began.pid, *began.children])))


def test_a_worker_that_does_not_read_never_holds_up_the_sender():
    """With no help from MSG_DONTWAIT, which macOS ignores."""
    ours, theirs = socket_pair()
    ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 8192)

    class IgnoresFlags:
        fileno = ours.fileno

        def send(self, data, flags=0):
            return ours.send(data)

    sender, pieces = Sender(IgnoresFlags()), [bytes([number]) * 100_000 for number in range(20)]
    for piece in pieces:
        sender.send(piece)
    with ours, theirs, theirs.makefile("rb") as stream:
        assert stream.read(2_000_000) == b"".join(pieces)


def test_a_job_that_writes_to_its_workers_socket_fails_alone(fleet):
    fleet.write("""
        import psutil

        @cron("vandal", "@manual")
        def vandal():
            for connection in psutil.Process().net_connections("unix"):
                os.write(connection.fd, b"some words of its own")
            time.sleep(60)
    """)
    fleet.ready()
    assert fleet.app.trigger("vandal", wait=True).result.status == "lost"
