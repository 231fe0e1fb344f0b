"""The one way in to the coordinator's thread, so that its state needs no locks."""

from collections.abc import Callable
from queue import Empty, SimpleQueue

from cronkit.durations import MINUTE, SECOND
from cronkit.runner.clock import uptime


class Inbox:
    def __init__(self) -> None:
        self._calls: SimpleQueue[Callable[[], object]] = SimpleQueue()

    def put(self, call: Callable[[], object]) -> None:
        """Safe from any thread, and from a signal handler."""
        self._calls.put(call)

    def wake(self) -> None:
        self.put(lambda: None)

    def serve(self, until: float) -> None:
        """Make the waiting calls. If there are none, wait for the first until the uptime `until`."""
        try:
            first = self._calls.get(timeout=min(max(until - uptime(), 0), MINUTE) / SECOND)
        except Empty:
            return
        first()
        for _ in range(self._calls.qsize()):
            self._calls.get()()
