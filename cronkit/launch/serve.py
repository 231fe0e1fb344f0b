"""The coordinator's process."""

import _thread
import gc
import logging
import os
import resource
import signal
import time
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING

from cronkit.definitions.definition import suggest
from cronkit.durations import SECOND
from cronkit.errors import StoreVersionError, UsageError
from cronkit.launch.banner import announce
from cronkit.launch.console import Console
from cronkit.launch.options import RunOptions
from cronkit.launch.pinning import read_sources
from cronkit.runner.coordinator import Coordinator
from cronkit.runner.inbox import Inbox
from cronkit.runner.lifecycle import TIME_AFTER_GRACE, Lifecycle
from cronkit.runner.processes.handle import WorkerExited, WorkerSent
from cronkit.runner.processes.pool import WorkerPool
from cronkit.runner.processes.spawner import Spawner
from cronkit.runner.reporting.alert_posts import resolve_alert_url
from cronkit.runner.reporting.event_counter import EventCounter
from cronkit.storage.summary import Summary
from cronkit.stores import open_store, resolve_namespace, resolve_url
from cronkit.text import exact
from cronkit.uptime import NEVER, uptime
from cronkit.worker.protocol import LoadFailed, LoadTarget, Manifest

if TYPE_CHECKING:
    from cronkit.runner.reporting.metrics import Metrics

log = logging.getLogger("cronkit")

_DESCRIPTORS = 16_384
_LAST_RESORT = TIME_AFTER_GRACE + 400


def serve(options: RunOptions) -> int:
    """Run until a signal, or with `once` until what is due is done. Returns the exit code."""
    console = Console(as_json=options.log_format == "json")
    log.addHandler(console)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        if options.reload:
            from cronkit.launch.reload import Reloader

            return Reloader(options).run()
        return _Server(options, console).run()
    finally:
        console.flush()


class _Server:
    def __init__(self, options: RunOptions, console: Console) -> None:
        self._options, self._console = options, console
        self._inbox = Inbox()
        self._early: list[object] = []
        """Messages that came before there was a coordinator."""
        self._lifecycle: Lifecycle | None = None
        self._signals = 0
        self._alert_url = resolve_alert_url(options.alert_url)
        url = None if options.url is None else resolve_url(options.url)
        namespace = None if options.namespace is None else resolve_namespace(options.namespace)
        logs_json, token = options.log_format == "json", os.urandom(16).hex()
        self._load = LoadTarget(
            os.fsencode(options.target), url, namespace, token, logs_json, read_sources(options.target)
        )
        # The plain variables as well, so that an app which uses the store on import follows the flags.
        env = {name: value for name, value in [("CRONKIT_URL", url), ("CRONKIT_NAMESPACE", namespace)] if value}
        spawner = Spawner(self._inbox, lambda: self._load, lambda: env, fork=options.fork)
        self._pool = WorkerPool(spawner, options.processes, options.memory)

    def run(self) -> int:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._on_signal)
        try:
            manifest = self._load_app()
            return 0 if manifest is None else self._serve(manifest)
        finally:
            self._pool.close()

    def _load_app(self) -> Manifest | None:
        self._pool.add()
        if likely_url := self._load.url or os.environ.get("CRONKIT_URL"):
            with suppress(UsageError):  # The app may name another store.
                open_store(likely_url, "default")  # Its driver is slow to import, and the worker is busy importing too.
        while not self._signals:
            if not self._pool.workers:
                raise UsageError(f"{self._options.target} could not be imported: its process did not start")
            self._early += (received := list(self._inbox.take(NEVER)))
            for message in (message for one in received if isinstance(one, WorkerSent) for message in one.messages):
                if isinstance(message, LoadFailed):
                    raise UsageError(message.reason)
                if isinstance(message, Manifest):
                    self._load.url, self._load.namespace, self._load.first = message.url, message.namespace, message
                    return message
            for exited in (one for one in received if isinstance(one, WorkerExited)):
                raise UsageError(f"{self._options.target} could not be imported: its process {exited.how}")
        return None

    def _serve(self, manifest: Manifest) -> int:
        options, counter = self._options, EventCounter()
        names = [spec.name for spec in manifest.specs]
        for name in sorted(set(options.only) - set(names)):
            raise UsageError(f"--only {name!r}: {options.target} has no such job or handler.{suggest(name, names)}")
        store = open_store(manifest.url, manifest.namespace)
        metrics = _metrics() if options.metrics_port else None
        coordinator = Coordinator(
            store,
            manifest,
            self._pool,
            self._inbox,
            filter(None, [self._console, metrics, counter if options.once else None]),
            concurrency=options.concurrency,
            only=options.only,
            once=options.once,
            fatal=StoreVersionError,
            alert_url=self._alert_url,
        )
        if metrics and options.metrics_port:
            _serve_metrics(metrics, coordinator, options.only or names, options.metrics_host, options.metrics_port)
        announce(coordinator, manifest.namespace)
        while self._early:
            coordinator.receive(self._early.pop(0))
        self._lifecycle = lifecycle = Lifecycle(coordinator, options.grace)
        if self._signals:
            return 0
        _allow_more_descriptors()
        gc.freeze()
        gc.set_threshold(100_000)  # A burst makes many objects and no cycles.
        if options.once:
            return _report(lifecycle.run_once(counter))
        lifecycle.run_forever()
        log.info("Stopped.")
        return 0

    def _on_signal(self, *_: object) -> None:
        self._signals += 1
        self._inbox.wake()
        if lifecycle := self._lifecycle:
            lifecycle.request_stop(None if self._signals == 1 else 0)
            # Started bare, because this handler may have interrupted code that holds threading's locks.
            _thread.start_new_thread(self._exit_at, (lifecycle.abort_at + _LAST_RESORT,))

    def _exit_at(self, deadline: float) -> None:
        """The coordinator may be stuck in a call to the store. Once it is gone, the guards kill the workers."""
        time.sleep(max(deadline - uptime(), 0) / SECOND)
        log.error("Exiting without waiting any longer.")
        self._console.flush()
        os._exit(0)


def _allow_more_descriptors() -> None:
    """Each worker takes four here, and the usual limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _DESCRIPTORS)), hard))


def _metrics() -> "Metrics":
    if find_spec("prometheus_client") is None:
        raise UsageError("--metrics-port needs the extra `metrics`: pip install prometheus-client")
    from cronkit.runner.reporting.metrics import Metrics

    return Metrics()


def _serve_metrics(metrics: "Metrics", coordinator: Coordinator, names: Iterable[str], host: str, port: int) -> None:
    from cronkit.runner.reporting.metrics import Gauges

    gauges = Gauges(coordinator.connection, coordinator.cache, coordinator.supervisor, coordinator.heartbeat.me)
    metrics.serve(names, gauges, host, port)


def _report(summary: Summary) -> int:
    next_due = summary.next_due_at
    log.info(
        "Ran %d: %d ok, %d failed, %d to be retried. %s",
        summary.ran,
        summary.ok,
        summary.failed,
        summary.retrying,
        f"Next due at {exact(next_due)}." if next_due else "Nothing more is scheduled.",
    )
    return int(summary.failed > 0)
