"""The one way in to the coordinator's thread, so that its state needs no locks."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from cronkit.durations import MINUTE, SECOND
from cronkit.uptime import uptime


class Inbox:
    """Other threads put messages here. `Coordinator.receive` says what each kind does."""

    def __init__(self) -> None:
        # Not a SimpleQueue, whose `get` can wait for ever if it is disturbed just as its timeout ends.
        self._messages: deque[object] = deque()
        self._bell = threading.Lock()
        """It is released to wake the coordinator."""

    def put(self, message: object) -> None:
        """Safe from any thread, and from a signal handler."""
        self._messages.append(message)
        with suppress(RuntimeError):
            self._bell.release()

    def wake(self) -> None:
        self.put(None)

    def take(self, until: float) -> Iterator[object]:
        """The waiting messages. If there are none, wait for the first until the uptime `until`."""
        self._bell.acquire(blocking=False)
        if not self._messages:
            self._bell.acquire(timeout=min(max(until - uptime(), 0), MINUTE) / SECOND)
        for _ in range(len(self._messages)):  # One at a time, so that a Ctrl-C loses none of the rest.
            yield self._messages.popleft()
