"""Hooks are the user's code, so events are sent to a worker that runs nothing else."""

import logging
from collections import Counter, deque
from collections.abc import Container

from msgspec.structs import replace

from cronkit.policy.alerts import ALERT_EVENTS, event_data
from cronkit.runner.events import Report
from cronkit.runner.processes.handle import Worker
from cronkit.runner.processes.placement import HOOKS
from cronkit.runner.processes.pool import Demand, WorkerPool
from cronkit.runner.state.stored_alerts import StoredAlerts
from cronkit.worker.protocol import CallHooks

log = logging.getLogger("cronkit")

_MOST_WAITING = 100_000
_MOST_DEATHS = 3


class HookDispatch:
    """An observer."""

    def __init__(self, pool: WorkerPool, events: Container[str], alerts: StoredAlerts) -> None:
        """`events` are those that have hooks."""
        self.waiting: deque[CallHooks] = deque()
        self._pool, self._events, self._alerts = pool, events, alerts
        self._unconfirmed: dict[Worker, dict[str, CallHooks]] = {}
        """The stored alerts that each worker was sent, oldest first."""
        self._deaths: Counter[str] = Counter()

    def __call__(self, reports: list[Report]) -> None:
        while self._alerts.found:
            key, alert = self._alerts.found.popleft()
            self.waiting.append(CallHooks(alert, key))
        for report in reports if self._events else ():
            self._add(report)
        for worker in self._pool.shared(HOOKS, Demand()) if self.waiting else ():
            self._pool.assign(worker, HOOKS, 0)
            stored = {message.alert_key: message for message in self.waiting if message.alert_key}
            self._unconfirmed.setdefault(worker, {}).update(stored)
            worker.send(list(self.waiting))
            self.waiting.clear()

    def _add(self, report: Report) -> None:
        event, about = report.event, report.entry or report.record.run
        if report.alert and report.alert_keys and (key := report.alert_keys.get("hook")):
            self.waiting.append(CallHooks(report.alert, key))
        elif event and event in self._events and event not in ALERT_EVENTS and about:
            data = event_data(event, report.record, about)
            if len(self.waiting) < _MOST_WAITING:
                self.waiting.append(
                    CallHooks(replace(data, traceback=report.traceback.text) if report.traceback else data)
                )

    def confirm(self, worker: Worker, key: str) -> None:
        self._unconfirmed.get(worker, {}).pop(key, None)
        self._deaths.pop(key, None)
        self._alerts.confirm(key)

    def worker_exited(self, worker: Worker) -> None:
        """The oldest call had begun, and may be what kills its worker. So it goes last, and not for ever."""
        if not (messages := self._unconfirmed.pop(worker, None)):
            return
        oldest = messages.pop(key := next(iter(messages)))
        self.waiting.extendleft(reversed(messages.values()))
        self._deaths[key] += 1
        if self._deaths[key] < _MOST_DEATHS:
            self.waiting.append(oldest)
        else:
            log.error(
                "The worker has died %d times during the %s hook for %r, so that call is given up.",
                *(_MOST_DEATHS, oldest.data.event, oldest.data.name),
            )
            self.confirm(worker, key)
