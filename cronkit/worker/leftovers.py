"""Work that an attempt started and that may outlive its function. The attempt is over only when that work is."""

import asyncio
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

MARK = "CRONKIT_ATTEMPT"
"""Set in the environment of an attempt's subprocesses, by which their orphans are still known."""


class Leftovers:
    def __init__(self) -> None:
        self.mark = os.urandom(8).hex()
        self.futures: set[Future[Any] | asyncio.Future[Any]] = set()
        self.threads: list[threading.Thread] = []
        self.pool_work: list[Callable[[], bool]] = []
        """For each call on a `multiprocessing` pool, whether it is still going."""
        self.pids: set[int] = set()
        self.has_spawned = False
        self._terminated: set[int] = set()

    def add_future(self, future: Future[Any] | asyncio.Future[Any]) -> None:
        self.futures.add(future)
        future.add_done_callback(self.futures.discard)

    def may_remain(self) -> bool:
        return bool(self.futures or self.threads or self.pool_work or self.has_spawned)

    def remaining(self) -> str | None:
        """Words for something that is still running."""
        if any(not future.done() for future in self.futures.copy()):
            return "work in an executor or an asyncio task"
        if any(is_going() for is_going in self.pool_work):
            return "work in a multiprocessing pool"
        if thread := next((thread for thread in self.threads if thread.is_alive()), None):
            return f"the thread {thread.name!r}"
        if pids := self._processes():
            return f"process {pids[0]}"
        return None

    def stop(self) -> None:
        """Ask each to stop, once."""
        for future in self.futures.copy():
            if isinstance(future, asyncio.Task):
                if not future.cancelling():
                    future.get_loop().call_soon_threadsafe(future.cancel)
            else:
                future.cancel()
        for pid in (set(self._processes()) & self.pids) - self._terminated:
            self._terminated.add(pid)
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGTERM)

    def _processes(self) -> list[int]:
        if not self.has_spawned:
            return []
        import psutil

        group, me = os.getpgrp(), os.getpid()
        parents: dict[int, int] = {}
        found: set[int] = set()
        unreadable: set[int] = set()
        for pid in _every_pid():
            with suppress(psutil.Error, OSError):
                if pid != me and os.getpgid(pid) == group and (one := psutil.Process(pid)).status() != "zombie":
                    parents[pid] = one.ppid()
                    if pid in self.pids or one.environ().get(MARK) == self.mark:
                        found.add(pid)
                    elif not one.cmdline() or one.environ().get(MARK) == self.mark:
                        unreadable.add(pid)  # Both read as empty during an exec, so the next look decides.
        while children := {pid for pid, parent in parents.items() if parent in found} - found:
            found |= children
        self.pids |= found
        return sorted(found | unreadable)


def _every_pid() -> Iterator[int]:
    """Including those that appear meanwhile, since a shell may start its child and exit during the search."""
    import psutil

    seen: set[int] = set()
    while new := set(psutil.pids()) - seen:
        yield from new
        seen |= new
