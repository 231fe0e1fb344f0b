"""A worker process's main thread. It runs the event loop, unless a `def` job that has the process wants it."""

import asyncio
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from cronkit.worker import loops
from cronkit.worker.rehearsal import rehearse
from cronkit.worker.threads import JobThread

_IDLE_SECONDS = 0.2


class MainThread:
    def __init__(self, loop: asyncio.AbstractEventLoop | None) -> None:
        """`loop` is one that the app's import made. Otherwise there is none until something needs it."""
        self._loop, self._loop_is_started = loop, False
        self._calls: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._has_had_job = self._is_closed = False
        self._lock = threading.Lock()

    def serve(self, *, has_async_jobs: bool) -> None:
        """Until `close`."""
        may_rehearse = True
        while True:
            try:
                call = self._calls.get(timeout=_IDLE_SECONDS if may_rehearse and not self._has_had_job else None)
            except queue.Empty:
                call, may_rehearse = partial(self._rehearse, has_async_jobs), False
            if call is None:
                return
            call()
            del call

    def _rehearse(self, has_async_jobs: bool) -> None:
        with self._lock:
            if is_new := has_async_jobs and self._loop is None:
                self._loop = asyncio.new_event_loop()
            rehearse(self._loop if is_new else None)

    def call(self, fn: Callable[[], Any]) -> Any:
        """From another thread, which waits for the result. The loop gives way only if it is already here."""
        future = Future[Any]()

        def run() -> None:
            try:
                future.set_result(fn())
            except BaseException as error:
                future.set_exception(error)

        (self.submit if self._loop_is_started else self._calls.put)(run)
        return future.result()

    def submit(self, call: Callable[[], None]) -> None:
        with self._lock:
            self._calls.put(call)
            if not self._has_had_job:
                self._has_had_job = True
                if self._loop and self._loop_is_started:
                    loops.stop(self._loop)

    def loop(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            loop = self._loop = self._loop or asyncio.new_event_loop()
            if not self._loop_is_started:
                self._loop_is_started = True
                if self._has_had_job:
                    self._move(loop)
                else:
                    self._calls.put(partial(self._run_here, loop))
        return loop

    def close(self) -> None:
        self._is_closed = True
        self._calls.put(None)
        if self._loop:
            loops.stop(self._loop)

    def _run_here(self, loop: asyncio.AbstractEventLoop) -> None:
        asyncio.set_event_loop(loop)
        loops.run_while(loop, lambda: not (self._has_had_job or self._is_closed))
        if not self._is_closed:
            asyncio.set_event_loop(asyncio.new_event_loop())  # For a job that runs `get_event_loop()` itself.
            self._move(loop)

    def _move(self, loop: asyncio.AbstractEventLoop) -> None:
        """For good: the tasks that a `startup` hook left on it go on beside the job."""
        JobThread(partial(loops.run_while, loop, lambda: not self._is_closed), "cronkit-loop").start()
