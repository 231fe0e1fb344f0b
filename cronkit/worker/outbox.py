"""Messages for the coordinator, gathered into batches off the jobs' own threads."""

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

from cronkit.worker.protocol import FromWorker

_GATHERING_SECONDS = 0.002


class Outbox:
    """A batch goes 2 ms after its first message, or as soon as no more are expected."""

    def __init__(self, send: Callable[[list[FromWorker]], None]) -> None:
        self._queue: SimpleQueue[FromWorker | None] = SimpleQueue()
        self._hurries: SimpleQueue[None] = SimpleQueue()
        self.put: Callable[[FromWorker], None] = self._queue.put
        self._thread = threading.Thread(target=self._serve, args=[send], name="cronkit-outbox", daemon=True)
        self._thread.start()

    def hurry(self) -> None:
        self._hurries.put(None)

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join()

    def _serve(self, send: Callable[[list[FromWorker]], None]) -> None:
        get = self._queue.get
        while True:
            batch = [get()]
            with suppress(Empty):
                self._hurries.get(timeout=_GATHERING_SECONDS)
            for _ in range(self._hurries.qsize()):
                self._hurries.get()
            batch += [get() for _ in range(self._queue.qsize())]
            messages = [message for message in batch if message is not None]
            if messages:
                send(messages)
            if len(messages) < len(batch):
                return
