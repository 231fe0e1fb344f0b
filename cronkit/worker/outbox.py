"""Messages for the coordinator, gathered into batches."""

import threading
import time
from collections import deque
from collections.abc import Callable

from cronkit.worker.protocol import FromWorker
from cronkit.worker.threads import Threads

_GATHERING_SECONDS = 0.002


class Outbox:
    def __init__(self, send: Callable[[list[FromWorker]], None], threads: Threads) -> None:
        self._send, self._threads = send, threads
        self._waiting: deque[FromWorker] = deque()
        self._is_gathering = False
        self._lock = threading.Lock()

    def put(self, message: FromWorker) -> None:
        """It goes in 2 ms, off the caller's thread."""
        self._waiting.append(message)
        if not self._is_gathering:
            self._is_gathering = True
            self._threads.submit([self._gather])

    def flush(self, *messages: FromWorker) -> None:
        """Send what is waiting, and then these."""
        self._waiting.extend(messages)
        with self._lock:
            if batch := [self._waiting.popleft() for _ in range(len(self._waiting))]:
                self._send(batch)

    def _gather(self) -> None:
        time.sleep(_GATHERING_SECONDS)
        self._is_gathering = False
        self.flush()
