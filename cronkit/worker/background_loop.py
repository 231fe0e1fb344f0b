"""The event loop for a host that has none. It outlasts each runner, as do the clients that jobs have bound to it."""

import asyncio
import atexit
import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

from cronkit.worker import loops
from cronkit.worker.threads import JobThread


class _BackgroundLoop:
    """It has a thread only while it has users."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self._users, self._has_thread, self._lock = 0, False, threading.Lock()
        atexit.register(self._close, os.getpid())

    def add_users(self, more: int) -> None:
        with self._lock:
            self._users += more
            if not self._users:
                loops.stop(self.loop)
            elif not self._has_thread:
                self._has_thread = True
                JobThread(self._serve, "cronkit-loop").start()

    def _serve(self) -> None:
        self.loop.set_default_executor(executor := ThreadPoolExecutor(thread_name_prefix="asyncio"))
        while True:
            loops.run_while(self.loop, lambda: self._users > 0)
            with self._lock:
                if not self._users or self.loop.is_closed():
                    self._has_thread = False
                    break
        executor.shutdown(wait=False)

    def _close(self, pid: int) -> None:
        if pid == os.getpid() and not self._has_thread and not self.loop.is_closed():
            if tasks := asyncio.all_tasks(self.loop):
                for task in tasks:
                    task.cancel()
                self.loop.run_until_complete(asyncio.wait(tasks, timeout=1))
            self.loop.close()


@cache
def _loop_of(pid: int) -> _BackgroundLoop:
    return _BackgroundLoop()


@contextmanager
def background_loop() -> Iterator[asyncio.AbstractEventLoop]:
    one = _loop_of(os.getpid())
    one.add_users(1)
    try:
        yield one.loop
    finally:
        one.add_users(-1)
