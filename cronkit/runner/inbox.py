"""The one way in to the coordinator's thread, so that its state needs no locks."""

import queue
from collections.abc import Iterator

from cronkit.durations import MINUTE, SECOND
from cronkit.uptime import uptime


class Inbox:
    """Other threads put messages here. `Coordinator.receive` says what each kind does."""

    def __init__(self) -> None:
        self._messages: queue.SimpleQueue[object] = queue.SimpleQueue()  # Looked up now, as gevent replaces it.

    def put(self, message: object) -> None:
        """Safe from any thread, and from a signal handler."""
        self._messages.put(message)

    def wake(self) -> None:
        self._messages.put(None)

    def take(self, until: float) -> Iterator[object]:
        """The waiting messages. If there are none, wait for the first until the uptime `until`."""
        try:
            first = self._messages.get(timeout=min(max(until - uptime(), 0), MINUTE) / SECOND)
        except queue.Empty:
            return
        yield first
        for _ in range(self._messages.qsize()):  # One at a time, so that a Ctrl-C loses none of the rest.
            yield self._messages.get()
