"""A runner whose coordinator and worker are threads of the host. Only isolated attempts get processes."""

import asyncio
import atexit
import logging
import os
import pickle
import sys
import threading
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Self

from cronkit.api.checks import check_count
from cronkit.api.connection import Connection
from cronkit.api.tasks import Tasks
from cronkit.definitions.definition import Definition
from cronkit.errors import UsageError
from cronkit.runner.clock import StoreClock, uptime
from cronkit.runner.coordinator import Coordinator
from cronkit.runner.host import HostWorker
from cronkit.runner.inbox import Inbox
from cronkit.runner.journal import log_reports
from cronkit.runner.lifecycle import DEFAULT_GRACE, TIME_AFTER_GRACE, Lifecycle
from cronkit.runner.messages import Adopt, duty_of, manifest_of
from cronkit.runner.pool import Pool
from cronkit.runner.reports import Observer
from cronkit.runner.summary import Summary, Tally
from cronkit.runner.worker.threads import JOB_THREAD
from cronkit.runner.workers import ProcessWorker, Switchboard, Worker

log = logging.getLogger("cronkit")

_MOST_CONCURRENCY = 1_000_000


class EmbeddedRunner:
    def __init__(
        self,
        app: Connection,
        concurrency: int,
        *,
        once: bool,
        observers: Iterable[Observer] = (),
        loop: asyncio.AbstractEventLoop | None = None,
        clock: StoreClock | None = None,
    ) -> None:
        check_count(concurrency, "concurrency", _MOST_CONCURRENCY)
        self.pid, self._app, self._loop = os.getpid(), app, loop
        registry, store = app.registry, app.store
        for definition in registry.definitions():
            self.check(definition)
        for doubt in registry.doubts():
            log.warning("%s", doubt)
        self._inbox, self._board = Inbox(), Switchboard()
        self._host = HostWorker(registry, app.namespace, Tasks(app).add_within_run, loop, self._inbox, self._board)
        self._pool = Pool(self._spawn_isolated, host=self._host)
        manifest = manifest_of(registry, self._app_name(), *app.address())
        self._coordinator = Coordinator(
            store,
            manifest,
            self._pool,
            self._inbox,
            [log_reports, *observers],
            concurrency=concurrency,
            once=once,
            clock=clock,
        )
        self._board.connect(self._coordinator)
        self.lifecycle = Lifecycle(self._coordinator)
        self._thread = threading.Thread(target=self._run, name="cronkit", daemon=True)

    @classmethod
    def in_background(cls, app: Connection, concurrency: int) -> Self:
        runner = cls(app, concurrency, once=False, loop=_running_loop())
        runner._thread.start()
        atexit.register(runner.stop)
        return runner

    def _run(self) -> None:
        log.info("Running %d jobs and task handlers on %s.", len(self._app.registry), self._app.store.name)
        try:
            self.lifecycle.run_forever()
        except Exception:
            log.exception("The runner has stopped on an unexpected error.")

    def stop(self, grace: int = DEFAULT_GRACE) -> None:
        """Code that outlasts the wait keeps its lock, renewed in the background, until it returns."""
        atexit.unregister(self.stop)
        if self.pid != os.getpid():
            return
        self.lifecycle.request_stop(grace)
        deadline = uptime() + grace + TIME_AFTER_GRACE
        while self._thread.is_alive() and uptime() < deadline and not self._waiting_is_in_vain():
            self._thread.join(0.05)

    def _waiting_is_in_vain(self) -> bool:
        """Whether what is left cannot finish until the caller moves on."""
        attempts = list(self._host.attempts.values())
        if self._loop and self._loop is _running_loop():
            return bool(attempts) and all(attempt.duty.is_async for attempt in attempts)
        return bool(attempts) and threading.current_thread().name == JOB_THREAD

    def check(self, definition: Definition) -> None:
        if definition.isolate:
            try:
                self._pickle([definition])
            except Exception as error:
                raise UsageError(
                    f"{definition.name!r} ({definition.place}) is isolated, so a fresh process must import it, but: "
                    f"{error}. Define it, and any @app.around, at the top level of a module."
                ) from None

    def declare(self, definition: Definition) -> None:
        self._inbox.put(partial(self._declare, definition))

    def _declare(self, definition: Definition) -> None:
        self._host.executor.watch_signals([definition])
        self._coordinator.declare([duty_of(definition)])
        for worker in self._pool.workers if definition.isolate else ():
            if worker is not self._host and not worker.attempts:
                self._pool.dismiss(worker)  # It was started without this code.

    def _app_name(self) -> str:
        """The package of its first job, which a deploy is unlikely to change."""
        modules = (getattr(definition.fn, "__module__", None) or "" for definition in self._app.registry.definitions())
        module = next(modules, "__main__")
        return Path(_main_script() or "").stem if module == "__main__" else module.partition(".")[0]

    def _pickle(self, definitions: list[Definition]) -> bytes:
        bare = [(one.schedule is None, one._replace(schedule=None, signal=None)) for one in definitions]
        return pickle.dumps((bare, self._app.registry.around_functions))

    def _spawn_isolated(self) -> Worker:
        code = self._pickle([definition for definition in self._app.registry.definitions() if definition.isolate])
        worker = ProcessWorker([], {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}, self._inbox, self._board)
        worker.send([Adopt(*self._app.address(), _main_script() if b"__main__" in code else None, code)])
        return worker


def run_due(app: Connection, concurrency: int) -> Summary:
    tally = Tally()
    return EmbeddedRunner(app, concurrency, once=True, observers=[tally]).lifecycle.run_once(tally)


def _main_script() -> str | None:
    return getattr(sys.modules["__main__"], "__file__", None)


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
