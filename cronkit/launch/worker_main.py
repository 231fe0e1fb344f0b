"""Where a process begins that imports the app. It becomes the template, or else a worker. Its argument is a socket."""

import asyncio
import faulthandler
import io
import logging
import os
import signal
import socket
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import msgspec

from cronkit.application import App
from cronkit.client.tasks import startup
from cronkit.definitions.definition import Definition
from cronkit.errors import UsageError
from cronkit.launch.fork_safety import ForkSafety
from cronkit.launch.leaving import freeze, leave
from cronkit.launch.loading import load_code, load_target
from cronkit.launch.template import Template
from cronkit.text import printable
from cronkit.worker.channel import frames, send_to_coordinator
from cronkit.worker.executor import Executor, wrap_standard_library
from cronkit.worker.main_thread import MainThread
from cronkit.worker.protocol import (
    SHOW_STACKS,
    CannotFork,
    FromWorker,
    LoadCode,
    LoadFailed,
    LoadTarget,
    Start,
    Started,
    ToWorker,
)

_SHUTDOWN_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_decode = msgspec.msgpack.Decoder(list[ToWorker]).decode


class _Process:
    def __init__(self, descriptor: int) -> None:
        self._is_template = False
        self._connect(descriptor)
        self._send([Started(os.getpid())])

    def _connect(self, descriptor: int) -> None:
        self._connection = socket.socket(fileno=descriptor)
        self._connection.set_inheritable(False)
        self._connection.settimeout(None)  # The app may have set a default.

    def _send(self, messages: Sequence[FromWorker]) -> None:
        send_to_coordinator(self._connection, messages)

    def run(self) -> NoReturn:
        self._prepare()
        load = _decode(next(frames(self._connection), None) or os._exit(0))[0]
        assert isinstance(load, LoadTarget | LoadCode)
        safety = ForkSafety() if load.may_fork else None
        try:
            app = load_target(load, self._send) if isinstance(load, LoadTarget) else load_code(load)
        except UsageError as error:
            self._send([LoadFailed(printable(str(error), lines=True))])
            os._exit(2)  # A thread that the import started would keep the process from being replaced.
        app.registry.seal()
        # Found before any fork, which would copy every definition that it looked at.
        has_async_jobs = any(job.parameters.is_async for job in app.registry.jobs.values())
        signals = [job for job in app.registry.jobs.values() if job.signal]
        freeze()
        if safety and not (problem := safety.problem() or safety.subprocess_problem()):
            self._fork_workers(app, safety)
            loop = None
        else:
            self._send([CannotFork(problem)] if safety and problem else [])
            self._connect(self._connection.detach())  # As a socket of gevent's, if the import has patched that in.
            loop = _loop_of_import()
        self._work(app, signals, has_async_jobs, MainThread(loop))

    def _prepare(self) -> None:
        # The coordinator decides when to stop. Unlike SIG_IGN, a handler is not passed on to jobs' programs.
        for number in _SHUTDOWN_SIGNALS:
            signal.signal(number, lambda *_: None)
        # Held back during a fork, or the handler would swallow a `terminate()` that comes at once.
        block = partial(signal.pthread_sigmask, signal.SIG_BLOCK, _SHUTDOWN_SIGNALS)
        os.register_at_fork(before=block, after_in_parent=_unblock, after_in_child=self._in_forked_child)
        faulthandler.enable()
        faulthandler.register(SHOW_STACKS)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(line_buffering=True)
        self._wrappers = wrap_standard_library()  # Before the app can take its own references to what is wrapped.

    def _in_forked_child(self) -> None:
        self._connection.close()  # Its closing is how the coordinator learns of this process's end.
        if not self._is_template:
            for number in _SHUTDOWN_SIGNALS:
                signal.signal(number, signal.SIG_DFL)
        _unblock()

    def _fork_workers(self, app: App, safety: ForkSafety) -> None:
        """It returns only in a new worker."""
        if app.registry.handlers:
            app.tasks, app.store  # noqa: B018  Their modules are slow to import, and each worker may add tasks.
            freeze()
        self._is_template = True
        if (descriptor := Template(self._connection, safety).serve()) is None:
            leave([])
        self._is_template = False
        self._connect(descriptor)
        self._send([Started(os.getpid())])

    def _work(self, app: App, jobs_with_signals: list[Definition], has_async_jobs: bool, main: MainThread) -> NoReturn:
        def add_task(run_id: str, calls: Counter[str], name: Any, options: dict[str, Any], start: Start) -> str:
            return app.tasks.add_within_run(run_id, calls, name, options, start)

        executor = Executor(app.registry, app.address()[1], add_task, main.loop, self._send, main.close, main)
        threading.Thread(target=self._receive, args=[executor], name="cronkit-receive", daemon=True).start()
        executor.start(jobs_with_signals)
        main.serve(has_async_jobs=has_async_jobs)
        leave(executor.process.subprocesses if executor.process else [])

    def _receive(self, executor: Executor) -> None:
        try:
            for body in frames(self._connection):
                startup.end()
                executor.receive(_decode(body))
        except Exception:
            logging.getLogger("cronkit").exception("A worker can no longer follow its coordinator, and is stopping.")
        os.killpg(0, signal.SIGKILL)


def _unblock() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _SHUTDOWN_SIGNALS)


def _loop_of_import() -> asyncio.AbstractEventLoop | None:
    """Clients that the import made may be bound to one."""
    with suppress(RuntimeError), warnings.catch_warnings(action="ignore"):
        if not (loop := asyncio.get_event_loop()).is_closed():
            return loop
    return None


if __name__ == "__main__":
    _Process(int(sys.argv[1])).run()
