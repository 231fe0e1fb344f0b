"""Writing to the runner's standard output and error, whose reader may stall or go away."""

import os
import select
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from cronkit.durations import SECOND
from cronkit.uptime import NEVER, uptime

STDOUT, STDERR = 1, 2
_MOST_WAITING_BYTES = 64 * 1024 * 1024
_PIECE = 64 * 1024
_STALLED_AFTER = 300
_IDLE_SECONDS = 1


class Relay:
    """Writes on a thread of its own, because a full pipe must hold up neither a job nor a lease."""

    def __init__(self, descriptor: int) -> None:
        self.note_of_dropped: Callable[[int], bytes] = lambda lines: b"(%d lines were dropped)\n" % lines
        self._descriptor = descriptor
        # If it was closed at the start, its number now belongs to something else.
        self._is_open = (sys.__stdout__ if descriptor == STDOUT else sys.__stderr__) is not None
        self._chunks: deque[bytes] = deque()
        self._waiting_bytes = self._dropped = 0
        self._wrote_at = 0.0
        self._has_thread = False
        self._changed = threading.Condition()

    def put(self, chunk: bytes, *, may_wait: bool = False) -> None:
        """What does not fit is dropped. With `may_wait`, that happens only if the reader has stalled."""
        with self._changed:
            if may_wait:
                self._wait_while(lambda: self._waiting_bytes > _MOST_WAITING_BYTES // 2, NEVER)
            if self._waiting_bytes > _MOST_WAITING_BYTES or not self._is_open:
                self._dropped += chunk.count(b"\n")
                return
            if self._dropped:
                chunk, self._dropped = self.note_of_dropped(self._dropped) + chunk, 0
            if not self._waiting_bytes:
                self._wrote_at = uptime()
            self._chunks.append(chunk)
            self._waiting_bytes += len(chunk)
            self._changed.notify_all()
            if not self._has_thread:
                threading.Thread(target=self._serve, name="cronkit-write", daemon=True).start()
                self._has_thread = True

    def flush(self, until: float = NEVER) -> None:
        with self._changed:
            self._wait_while(lambda: self._waiting_bytes > 0, until)

    def _wait_while(self, condition: Callable[[], bool], until: float) -> None:
        while condition() and (left := min(until, self._wrote_at + _STALLED_AFTER) - uptime()) > 0:
            self._changed.wait(left / SECOND)

    def _serve(self) -> None:
        while True:
            with self._changed:
                if not self._changed.wait_for(lambda: self._chunks, _IDLE_SECONDS):
                    self._has_thread = False
                    return
                rest = memoryview(self._chunks.popleft())
            while rest:
                rest = rest[(written := self._write(rest[:_PIECE])) :]
                with self._changed:
                    self._waiting_bytes -= written
                    self._wrote_at = uptime()
                    self._changed.notify_all()

    def _write(self, piece: memoryview) -> int:
        with suppress(OSError):
            select.select([], [self._descriptor], [])  # Another program may have made it non-blocking.
            return os.write(self._descriptor, piece)
        return len(piece)


@cache
def _relay(descriptor: int, pid: int) -> Relay:
    return Relay(descriptor)


def relay(descriptor: int) -> Relay:
    """One for each, so that what is written keeps its order."""
    return _relay(descriptor, os.getpid())
