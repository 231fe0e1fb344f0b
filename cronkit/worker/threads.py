"""Threads for `def` jobs: as many as are blocked, so none waits for another, and few for a burst of quick ones."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextvars import Context

_IDLE_SECONDS = 2
"""Short, since a thread is cheap to start, and a long wait would keep the count at its highest peak."""


class JobThread(threading.Thread):
    """A daemon that says otherwise once it runs, since the threads that a job makes would inherit that."""

    NAME = "cronkit-job"
    _is_running = False

    def __init__(self, target: Callable[[], None], name: str = NAME) -> None:
        super().__init__(target=target, name=name, daemon=True)

    @property
    def daemon(self) -> bool:  # type: ignore[override]
        return not (self._is_running and threading.current_thread() is self)

    def start(self) -> None:
        Context().run(super().start)  # An attempt's code may cause the start, but the thread is not the attempt's.

    def run(self) -> None:
        self._is_running = True
        super().run()


class Threads:
    def __init__(self) -> None:
        self._work: deque[Callable[[], None]] = deque()
        self._lock = threading.Lock()
        self._asleep: list[threading.Lock] = []
        self._one_is_waking = False
        self._closed = False

    def submit(self, calls: Iterable[Callable[[], None]]) -> None:
        self._work.extend(calls)
        self._wake_one()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._asleep:
                self._asleep.pop().release()

    def _wake_one(self) -> None:
        """Have one more thread on its way, unless one already is. It does the same before it takes any work."""
        with self._lock:
            if self._one_is_waking:
                return
            self._one_is_waking = True
            if self._asleep:
                self._asleep.pop().release()
                return
        try:
            JobThread(self._serve).start()
        except RuntimeError:  # No more threads are allowed, so the work waits for one of those there are.
            self._one_is_waking = False

    def _serve(self) -> None:
        wake_up = threading.Lock()
        wake_up.acquire()
        while True:
            self._one_is_waking = False
            self._work_until_none_is_left(wake_up)
            if self._closed or not (wake_up.acquire(timeout=_IDLE_SECONDS) or self._is_still_wanted(wake_up)):
                return

    def _work_until_none_is_left(self, wake_up: threading.Lock) -> None:
        while True:
            try:
                call = self._work.popleft()
            except IndexError:
                with self._lock:
                    if not self._work:
                        self._asleep.append(wake_up)
                        return
                continue
            if self._work and not self._one_is_waking:
                self._wake_one()
            call()
            del call

    def _is_still_wanted(self, wake_up: threading.Lock) -> bool:
        """It may have been woken just now, and the last idle thread stays for the next tick."""
        with self._lock:
            if len(self._asleep) > 1 and wake_up in self._asleep:
                self._asleep.remove(wake_up)
                return False
        return wake_up.acquire()
