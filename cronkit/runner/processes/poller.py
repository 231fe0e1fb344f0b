"""One thread that reads the sockets and pipes of all of a runner's processes."""

import selectors
import threading
from bisect import insort
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from operator import itemgetter

from cronkit.durations import SECOND
from cronkit.runner.inbox import Inbox
from cronkit.runner.processes.guard import socket_pair
from cronkit.uptime import uptime

Action = Callable[[], object]


class Poller:
    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._selector = selectors.DefaultSelector()
        self._calls: deque[Action | None] = deque()
        self._timers: list[tuple[float, Action]] = []
        self._waker, self._woken = socket_pair()
        self._selector.register(self._woken, selectors.EVENT_READ, lambda: self._woken.recv(4096))
        threading.Thread(target=self._serve, name="cronkit-read", daemon=True).start()

    def call(self, action: Action | None) -> None:
        """From any thread. The other methods are for actions."""
        self._calls.append(action)
        with suppress(OSError):
            self._waker.send(b".")

    def close(self) -> None:
        self.call(None)

    def watch(self, descriptor: int, on_readable: Action) -> None:
        self._selector.register(descriptor, selectors.EVENT_READ, on_readable)

    def forget(self, descriptor: int) -> None:
        with suppress(KeyError):
            self._selector.unregister(descriptor)

    def later(self, delay: int, action: Action) -> None:
        insort(self._timers, (uptime() + delay, action), key=itemgetter(0))

    def _serve(self) -> None:
        try:
            self._poll()
        except Exception as error:  # No result can be read after that, so the runner must not seem to go on.
            self._inbox.put(error)

    def _poll(self) -> None:
        timers, watched = self._timers, self._selector.get_map()
        with self._selector, self._waker, self._woken:
            while True:
                for key, _ in self._selector.select(max(timers[0][0] - uptime(), 0) / SECOND if timers else None):
                    if watched.get(key.fd) is key:  # An earlier action may have closed it.
                        key.data()
                while timers and timers[0][0] <= uptime():
                    timers.pop(0)[1]()
                while self._calls:
                    if (action := self._calls.popleft()) is None:
                        return
                    action()
