"""Prometheus metrics for `cronkit run --metrics-port`. Labels name a job or a handler, never a task."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    start_http_server,
)
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from cronkit.durations import SECOND
from cronkit.errors import CronkitError, UsageError
from cronkit.policy.records import Record
from cronkit.policy.runners import Runner
from cronkit.policy.status import Fleet, HandlerTally, handler_problems, job_problems, late_by
from cronkit.policy.timing import start_time
from cronkit.runner.events import Report
from cronkit.runner.processes.supervisor import Supervisor
from cronkit.runner.state.connection import StoreConnection
from cronkit.runner.state.record_cache import RecordCache
from cronkit.storage.access import scan_all
from cronkit.storage.layout import JOB, JOBS
from cronkit.storage.rows import load_as
from cronkit.storage.runners import read_fleet
from cronkit.storage.tallies import tally_handlers

_DURATIONS = (0.01, 0.1, 1, 10, 60, 600, 3600)
_LATENESSES = (0.005, 0.025, 0.1, 0.5, 1, 5, 15, 60, 600)


class Metrics:
    """An observer. Its counts are this runner's own; the gauges describe the fleet."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._attempts = Counter("cronkit_attempts", "Finished attempts.", ["name", "status"], registry=registry)
        self._failures = Counter("cronkit_failed_runs", "Runs that ended in failure.", ["name"], registry=registry)
        self._not_run = {
            status: Counter(f"cronkit_{status}_ticks", f"Ticks that were {status}.", ["name"], registry=registry)
            for status in ("skipped", "missed")
        }
        self._duration = Histogram(
            "cronkit_duration_seconds", "How long attempts took.", ["name"], buckets=_DURATIONS, registry=registry
        )
        self._lateness = Histogram(
            "cronkit_lateness_seconds", "From a tick to its first attempt.", buckets=_LATENESSES, registry=registry
        )

    def serve(self, names: Iterable[str], gauges: Collector, host: str, port: int) -> None:
        # A counter must be seen at zero, or `increase` misses its first event.
        for name in names:
            for counter in (self._failures, *self._not_run.values()):
                counter.labels(name)
        self._registry.register(gauges)
        # A large scrape holds the GIL, and by default the coordinator would wait 5 ms for it after each system call.
        sys.setswitchinterval(0.0001)
        try:
            start_http_server(port, host, self._registry)
        except OSError as error:
            raise UsageError(
                f"Metrics cannot be served on {host}:{port}: {error.strerror}. Choose another --metrics-port or host."
            ) from None

    def __call__(self, reports: list[Report]) -> None:
        for report in reports:
            name, entry = report.record.name, report.entry
            if entry is None:
                continue
            if entry.status in self._not_run:
                self._not_run[entry.status].labels(name).inc(entry.count)
                continue
            self._attempts.labels(name, entry.status).inc()
            self._duration.labels(name).observe(max(entry.finished - entry.started, 0) / SECOND)
            if entry.ended_run_in_failure:
                self._failures.labels(name).inc()
            if entry.attempt == 1 and not entry.manual:
                self._lateness.observe(max(entry.started - start_time(report.record, entry.tick), 0) / SECOND)


class Gauges(Collector):
    """Read at each scrape, on the server's thread."""

    def __init__(self, connection: StoreConnection, cache: RecordCache, supervisor: Supervisor, me: Runner) -> None:
        self._connection, self._cache, self._supervisor, self._me = connection, cache, supervisor, me

    def collect(self) -> Iterator[Metric]:
        connection = self._connection
        yield GaugeMetricFamily("cronkit_store_up", "Whether this runner can write to the store.", connection.up)
        running = self._supervisor.active.running
        yield GaugeMetricFamily("cronkit_running", "Attempts under way on this runner.", running)
        now = connection.clock.now()
        jobs = [stored.record for stored in self._cache.records.copy().values() if stored.record.task is None]
        yield from _times_of(jobs, now)
        if connection.up:
            with suppress(CronkitError):  # The runner logs the outage.
                yield from self._of_the_fleet(jobs, read_fleet(connection.store, now))

    def _of_the_fleet(self, known: list[Record], fleet: Fleet) -> list[Metric]:
        problem = GaugeMetricFamily("cronkit_problem", "What fails `status --check`.", labels=["name", "problem"])
        stuck = _by_name("cronkit_stuck", "Runs that are stuck.")
        pending = _by_name("cronkit_pending_tasks", "Tasks that wait, due or not.")
        waited = _by_name("cronkit_oldest_due_task_seconds", "How long the oldest due task has waited.")
        found: set[tuple[str, str]] = {(name, "clash") for _, conflict in fleet.clashes for name in conflict.names}
        for name, record in self._all_jobs(known):
            found.update((name, kind) for kind in (job_problems(record, fleet) if record else ["damaged"]))
            stuck.add_metric([name], (name, "stuck") in found)
        tallies = dict.fromkeys(self._me.handlers, HandlerTally()) | tally_handlers(self._connection.store, fleet.now)
        for name, tally in tallies.items():
            found.update((name, kind) for kind in handler_problems(name, tally, fleet))
            stuck.add_metric([name], tally.stuck)
            pending.add_metric([name], tally.pending)
            waited.add_metric([name], max(fleet.now - (tally.next_due or fleet.now), 0) / SECOND)
        for labels in sorted(found):
            problem.add_metric(labels, 1)
        return [problem, stuck, pending, waited]

    def _all_jobs(self, known: list[Record]) -> list[tuple[str, Record | None]]:
        """The store is read only if it has jobs that this runner does not keep in memory."""
        store = self._connection.store
        if (tally := store.tally(JOBS).get(JOBS)) is None or tally.count == len(known):
            return [(record.name, record) for record in known]
        return [(row.key.removeprefix(JOB), load_as(Record, row.body)) for row in scan_all(store, JOBS)]


def _times_of(jobs: list[Record], now: int) -> list[Metric]:
    success = _by_name("cronkit_last_success_timestamp_seconds", "The tick of the job's last good run.")
    overdue = _by_name("cronkit_overdue_seconds", "How long the job has been due without starting.")
    for record in jobs:
        if record.last_success is not None:
            success.add_metric([record.name], record.last_success / SECOND)
        overdue.add_metric([record.name], late_by(record, now) / SECOND)
    return [success, overdue]


def _by_name(metric: str, meaning: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(metric, meaning, labels=["name"])
