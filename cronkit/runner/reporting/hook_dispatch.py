"""Hooks are the user's code, so events are sent to a worker that runs nothing else."""

from collections import deque
from collections.abc import Container

from cronkit.runner.events import Report
from cronkit.runner.processes.handle import Worker
from cronkit.runner.processes.placement import HOOKS
from cronkit.runner.processes.pool import Demand, WorkerPool
from cronkit.worker.protocol import CallHooks

_MOST_WAITING = 100_000


class HookDispatch:
    """An observer."""

    def __init__(self, pool: WorkerPool, events: Container[str]) -> None:
        """`events` are those that have hooks."""
        self.waiting: deque[CallHooks] = deque(maxlen=_MOST_WAITING)
        self._pool, self._events = pool, events
        self._unconfirmed: dict[Worker, deque[CallHooks]] = {}
        """The failures that each worker was sent, and whose hooks it has yet to call."""

    def __call__(self, reports: list[Report]) -> None:
        for report in reports if self._events else ():
            record = report.record
            if (event := report.event) and event in self._events and (about := report.entry or record.run):
                self.waiting.append(
                    CallHooks(event, report.key, record.name, record.plan.tz, about.tick, about.attempt, report.entry)
                )
        for worker in self._pool.shared(HOOKS, Demand()) if self.waiting else ():
            self._pool.assign(worker, HOOKS, 0)
            failures = (message for message in self.waiting if message.event == "failure")
            self._unconfirmed.setdefault(worker, deque()).extend(failures)
            worker.send(list(self.waiting))
            self.waiting.clear()

    def confirm_failure(self, worker: Worker) -> None:
        self._unconfirmed[worker].popleft()

    def worker_exited(self, worker: Worker) -> None:
        for message in reversed(self._unconfirmed.pop(worker, ())):
            if not message.is_repeat:  # Only once more, as it may be the hook that kills its worker.
                message.is_repeat = True
                self.waiting.appendleft(message)
