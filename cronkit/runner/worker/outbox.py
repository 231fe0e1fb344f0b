"""Messages for the coordinator, gathered into batches off the jobs' own threads."""

import threading
import time
from collections.abc import Callable
from queue import SimpleQueue

from cronkit.runner.messages import FromWorker

_GATHERING_SECONDS = 0.001


class Outbox:
    def __init__(self, send: Callable[[list[FromWorker]], None]) -> None:
        self._queue: SimpleQueue[FromWorker | None] = SimpleQueue()
        self.put: Callable[[FromWorker], None] = self._queue.put
        self._thread = threading.Thread(target=self._serve, args=[send], name="cronkit-outbox", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join()

    def _serve(self, send: Callable[[list[FromWorker]], None]) -> None:
        get = self._queue.get
        while True:
            batch = [get()]
            batch += [get() for _ in range(self._queue.qsize())]
            messages = [message for message in batch if message is not None]
            if messages:
                send(messages)
            if len(messages) < len(batch):
                return
            time.sleep(_GATHERING_SECONDS)
