"""A runner whose coordinator and worker are threads of the host. Only isolated attempts get processes."""

import asyncio
import logging
import os
import pickle
import sys
import threading
from collections.abc import Iterable
from inspect import iscoroutinefunction, unwrap
from pathlib import Path
from typing import NamedTuple

from cronkit.definitions.definition import Definition
from cronkit.definitions.registry import Registry
from cronkit.errors import UsageError
from cronkit.policy.alerts import ALERT_EVENTS
from cronkit.runner import at_exit
from cronkit.runner.coordinator import Coordinator
from cronkit.runner.events import Observer
from cronkit.runner.inbox import Inbox
from cronkit.runner.lifecycle import TIME_AFTER_GRACE, Lifecycle
from cronkit.runner.processes.attempt import ActiveAttempt
from cronkit.runner.processes.host_worker import HostWorker
from cronkit.runner.processes.pool import WorkerPool
from cronkit.runner.processes.spawner import Spawner
from cronkit.runner.reporting.alert_posts import resolve_alert_url
from cronkit.runner.reporting.event_counter import EventCounter
from cronkit.runner.reporting.log_lines import log_reports
from cronkit.runner.store_clock import StoreClock
from cronkit.storage.summary import Summary
from cronkit.stores import Store
from cronkit.stores.urls import scheme_of
from cronkit.uptime import NEVER, uptime
from cronkit.worker.current import current
from cronkit.worker.execution import AddTask
from cronkit.worker.protocol import LoadCode, Manifest, Spec, spec_of
from cronkit.worker.threads import JobThread

log = logging.getLogger("cronkit")

_POLL_SECONDS = 0.05


class HostedApp(NamedTuple):
    """What a runner needs of the `App` that it is embedded in."""

    registry: Registry
    store: Store
    url: str
    namespace: str
    add_task: AddTask
    concurrency: int


class EmbeddedRunner:
    def __init__(
        self,
        app: HostedApp,
        *,
        once: bool,
        observers: Iterable[Observer] = (),
        loop: asyncio.AbstractEventLoop | None = None,
        clock: StoreClock | None = None,
    ) -> None:
        if not once and not getattr(sys.modules.get("uwsgi"), "has_threads", True):
            raise UsageError("This uWSGI runs no thread between requests, and so no job: give it --enable-threads")
        self._pid, self._app = os.getpid(), app
        self._isolates = clock is None or clock.is_real  # Another process would not see a simulated clock.
        registry, alert_url = app.registry, resolve_alert_url(None)
        for definition in registry.definitions():
            self.check(definition)
        for warning in registry.warnings():
            log.warning("%s", warning)
        specs = [self._spec_of(definition) for definition in registry.definitions()]
        manifest = Manifest(
            self._app_name(), os.fsencode(registry.folder or ""), app.url, app.namespace, specs, registry.hooks.keys()
        )
        self._inbox = Inbox()
        self.host = HostWorker(registry, app.namespace, app.add_task, loop, self._inbox, self._attempts_here)
        spawner = Spawner(self._inbox, self._isolated_code, lambda: {"PYTHONPATH": os.pathsep.join(map(str, sys.path))})
        self._coordinator = Coordinator(
            app.store,
            manifest,
            WorkerPool(spawner, host=self.host),
            self._inbox,
            [log_reports, *observers],
            concurrency=app.concurrency,
            once=once,
            clock=clock,
            alert_url=alert_url,
        )
        self.lifecycle = Lifecycle(self._coordinator)
        self._ended = threading.Event()  # Not Thread.join, which takes the thread for dead after a Ctrl-C.

    def start(self) -> None:
        at_exit.add(self._stop_at_exit)
        threading.Thread(target=self._run, name="cronkit", daemon=True).start()

    def _run(self) -> None:
        log.info("Running %d jobs and task handlers on %s.", len(self._app.registry), self._app.store.name)
        try:
            self.lifecycle.run_forever()
        except Exception:
            log.exception("The runner has stopped on an unexpected error.")
        finally:
            at_exit.remove(self._stop_at_exit)
            self._ended.set()

    @property
    def _is_ours(self) -> bool:
        """A forked child has none of the runner's threads."""
        return self._pid == os.getpid()

    @property
    def is_running(self) -> bool:
        return self._is_ours and self.lifecycle.abort_at == NEVER

    def _stop_at_exit(self) -> None:
        if self.is_running:
            self.lifecycle.request_stop()
        self.wait()

    def wait(self) -> None:
        """Until it has stopped. Code that outlasts the wait keeps its lock, renewed in the background."""
        while self._is_ours and uptime() < self.lifecycle.abort_at + TIME_AFTER_GRACE:
            if self._waiting_would_deadlock() or self._ended.wait(_POLL_SECONDS):
                return

    def _waiting_would_deadlock(self) -> bool:
        """Whether the caller is itself part of what has to finish, or holds up all that is left."""
        execution = current.get()
        if (execution and not execution.is_over) or threading.current_thread().name == JobThread.NAME:
            return True
        if (loop := running_loop()) and loop is self.host.executor.loop_in_use and self._only_async_code_is_left():
            log.warning(
                "app.stop() cannot wait for async jobs or hooks, because it blocks their event loop. "
                "Use `await app.aio.stop()` or `async with app.running()`."
            )
            return True
        return False

    def _only_async_code_is_left(self) -> bool:
        if attempts := self._attempts_here():
            return all(attempt.spec.is_async for attempt in attempts)
        events = ["shutdown"] if self.host.retiring else ALERT_EVENTS if self._coordinator.delivery.awaits_hooks else []
        hooks = self._app.registry.hooks
        return any(iscoroutinefunction(unwrap(hook)) for event in events for hook in hooks.get(event, ()))

    def _attempts_here(self) -> list[ActiveAttempt]:
        return list(self._coordinator.active.on(self.host))

    def check(self, definition: Definition) -> None:
        if definition.isolate and self._isolates:
            self._pickle([definition])

    def _spec_of(self, definition: Definition) -> Spec:
        return spec_of(definition if self._isolates else definition._replace(isolate=False))

    def declare(self, definition: Definition) -> None:
        self._inbox.put(self._spec_of(definition))
        self.host.executor.watch_signals([definition])

    def _app_name(self) -> str:
        """The package of its first job, which a deploy is unlikely to change."""
        modules = (getattr(definition.fn, "__module__", None) or "" for definition in self._app.registry.definitions())
        module = next(modules, "__main__")
        return Path(_main_script() or "").stem if module == "__main__" else module.partition(".")[0]

    def _pickle(self, definitions: list[Definition]) -> bytes:
        bare = [(one.schedule is None, one._replace(schedule=None, signal=None)) for one in definitions]
        try:
            code = pickle.dumps((bare, self._app.registry.around_functions))
            if b"__main__" in code and not _main_script():
                raise ValueError("it was not read from a file")
        except Exception as error:
            which = " or ".join(f"{one.name!r} ({one.place})" for one in definitions)
            raise UsageError(
                f"{which} is isolated, so a fresh process must import it, but: "
                f"{error}. Define it, and any @app.around, at the top level of a module."
            ) from None
        return code

    def _isolated_code(self) -> LoadCode:
        app = self._app
        code = self._pickle([definition for definition in app.registry.definitions() if definition.isolate])
        script = _main_script() if b"__main__" in code else None
        url = app.store.name if scheme_of(app.url) == "sqlite" else app.url  # The host may have changed folder.
        return LoadCode(url, app.namespace, script, sys.modules["__main__"].__package__, code)


def run_due(app: HostedApp, loop: asyncio.AbstractEventLoop | None) -> Summary:
    if loop and loop is running_loop():
        raise UsageError("app.run_due() would block the loop that its jobs need: use `await app.aio.run_due()`")
    counter = EventCounter()
    return EmbeddedRunner(app, once=True, observers=[counter], loop=loop).lifecycle.run_once(counter)


def _main_script() -> str | None:
    path = getattr(sys.modules["__main__"], "__file__", None)
    return path if path and os.path.isfile(path) else None


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
