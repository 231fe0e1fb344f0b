"""Hooks are the user's code, so events are sent to a worker that runs nothing else."""

from collections import Counter, deque
from collections.abc import Container

from msgspec.structs import replace

from cronkit.durations import MINUTE
from cronkit.policy.alerts import ALERT_EVENTS, event_data
from cronkit.runner.events import Report
from cronkit.runner.processes.handle import Worker
from cronkit.runner.processes.placement import HOOKS
from cronkit.runner.processes.pool import Demand, WorkerPool
from cronkit.runner.state.stored_alerts import StoredAlerts
from cronkit.uptime import NEVER, uptime
from cronkit.worker.protocol import CallHooks

_MOST_WAITING = 100_000
_MOST_DEATHS = 3
_LONGEST_HOLD = MINUTE
"""No alert waits longer for another, whose hook may hang."""


class HookDispatch:
    """An observer."""

    def __init__(self, pool: WorkerPool, events: Container[str], alerts: StoredAlerts) -> None:
        """`events` are those that have hooks."""
        self._waiting: deque[CallHooks] = deque()
        self._pool, self._events, self._alerts = pool, events, alerts
        self._sent: dict[str, tuple[CallHooks, Worker, float]] = {}
        """The stored alerts that have yet to be confirmed, each with where and when it was sent."""
        self._most_sent, self._limited_until = NEVER, 0.0
        self._deaths: Counter[str] = Counter()

    @property
    def has_unsent(self) -> bool:
        """Apart from alerts, which stay stored."""
        return any(message.alert_key is None for message in self._waiting)

    def __call__(self, reports: list[Report]) -> None:
        while self._alerts.found:
            key, alert = self._alerts.found.popleft()
            self._waiting.append(CallHooks(alert, key))
        for report in reports if self._events else ():
            self._add(report)
        for worker in self._pool.shared(HOOKS, Demand()) if self._waiting else ():
            if messages := self._take(worker):
                self._pool.assign(worker, HOOKS, 0)
                worker.send(messages)

    def _take(self, worker: Worker) -> list[CallHooks]:
        """Those that may go now. A recovery waits for the hooks of what it recovers from, or it could overtake them."""
        now, taken, left = uptime(), [], deque[CallHooks]()
        most = self._most_sent if now < self._limited_until else NEVER
        busy = {_subject(message) for message, _, at in self._sent.values() if now < at + _LONGEST_HOLD}
        held: set[tuple[str, str | None]] = set()
        for message in self._waiting:
            if key := message.alert_key:
                subject = _subject(message)
                if len(self._sent) >= most or subject in held or (message.data.event == "recovery" and subject in busy):
                    held.add(subject)
                    left.append(message)
                    continue
                self._sent[key] = message, worker, now
                busy.add(subject)
            taken.append(message)
        self._waiting = left
        return taken

    def _add(self, report: Report) -> None:
        event, about = report.event, report.entry or report.record.run
        if report.alert and report.alert_keys and (key := report.alert_keys.get("hook")):
            self._waiting.append(CallHooks(report.alert, key))
        elif event and event in self._events and event not in ALERT_EVENTS and about:
            data = event_data(event, report.record, about)
            if len(self._waiting) < _MOST_WAITING:
                self._waiting.append(
                    CallHooks(replace(data, traceback=report.traceback.text) if report.traceback else data)
                )

    def confirm(self, key: str) -> None:
        self._sent.pop(key, None)
        self._deaths.pop(key, None)
        self._alerts.confirm(key)

    def worker_exited(self, worker: Worker) -> None:
        """One of the calls may be what killed it. Half as many go at once each time, until that one is alone."""
        sent = {key: self._sent.pop(key)[0] for key, (_, where, _) in list(self._sent.items()) if where is worker}
        if not sent:
            return
        self._most_sent, self._limited_until = max(len(sent) // 2, 1), uptime() + _LONGEST_HOLD
        if len(sent) == 1:
            ((key, message),) = sent.items()
            self._deaths[key] += 1
            if self._deaths[key] == _MOST_DEATHS:
                self._limited_until = 0
                self._alerts.give_up(key, message.data, f"its worker has died {_MOST_DEATHS} times during it")
                del self._deaths[key]
                return
        self._waiting.extendleft(reversed(sent.values()))


def _subject(message: CallHooks) -> tuple[str, str | None]:
    return message.data.name, message.data.task_id
