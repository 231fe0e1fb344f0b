"""Hooks are the user's code, so events go to a worker to be heard."""

from collections import deque
from collections.abc import Container

from cronkit.runner.messages import Notify
from cronkit.runner.pool import Pool
from cronkit.runner.reports import Report

_MOST_WAITING = 100_000


class HookRelay:
    def __init__(self, pool: Pool, events: Container[str]) -> None:
        self._pool, self._events = pool, events
        self.waiting: deque[Notify] = deque(maxlen=_MOST_WAITING)

    def __call__(self, reports: list[Report]) -> None:
        for report in reports if self._events else ():
            record = report.record
            if (event := report.event) and event in self._events and (about := report.entry or record.run):
                self.waiting.append(
                    Notify(event, report.key, record.name, record.plan.tz, about.tick, about.attempt, report.entry)
                )
        while self._pool.unheard:
            # Only once more, as it may be the hook that kills its worker.
            if not (message := self._pool.unheard.pop()).is_repeat:
                message.is_repeat = True
                self.waiting.appendleft(message)
        if self.waiting and (worker := next((worker for worker in self._pool.workers if worker.usable), None)):
            if worker.guard:
                worker.unheard.extend(message for message in self.waiting if message.event == "failure")
            worker.send(list(self.waiting))
            self.waiting.clear()

    @property
    def reports_failures(self) -> bool:
        return "failure" in self._events
