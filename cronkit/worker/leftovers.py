"""Work that an attempt started, and that may outlive its function."""

import asyncio
import os
import resource
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.process import BaseProcess
from typing import Any
from weakref import WeakSet

import psutil

from cronkit.worker import family

MARK = "CRONKIT_ATTEMPT"
"""Set in the environment of an attempt's subprocesses, by which their orphans are known where attempts share."""

helpers: WeakSet[BaseProcess] = WeakSet()
"""The processes of every `ProcessPoolExecutor`, which are no attempt's."""
_MOST_NAMED = 5


def has_had_children() -> bool:
    """It takes two system calls, where a search reads every process of the machine."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt > 0
    except AttributeError:  # macOS has no waitid before Python 3.13.
        return True
    return True


def session_members() -> list[psutil.Process]:
    """The other processes in the session that this worker leads."""
    return list(family.in_session(os.getpid())) if has_had_children() else []


class Leftovers:
    def __init__(self, not_its_own: list[psutil.Process] | None, detached: Callable[[list[int]], None]) -> None:
        """With `not_its_own`, every other process in the session is the attempt's, whatever started it.

        `detached` is told of its processes that leave the session.
        """
        self.mark = os.urandom(8).hex()
        self.tasks: set[asyncio.Future[Any]] = set()
        self.threads: WeakSet[threading.Thread] = WeakSet()
        self.has_spawned = False
        self.was_disturbed = False
        """Some of it was stopped."""
        self.was_signalled = False
        """A subprocess was, which the process may have kept for later use."""
        self._futures: set[Future[Any]] = set()
        self._not_its_own, self._detached = not_its_own, detached
        self._started: set[psutil.Process] = set()
        self._daemons: set[psutil.Process] = set()
        self._pooled: set[psutil.Process] = set()
        self._found: list[psutil.Process] = []
        self._asked: set[psutil.Process | asyncio.Future[Any]] = set()
        self._lock = threading.Lock()

    def add_future(self, future: Future[Any]) -> None:
        self._futures.add(future)
        future.add_done_callback(self._futures.discard)

    def add_task(self, task: asyncio.Future[Any]) -> None:
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)

    def add_thread(self, thread: threading.Thread) -> None:
        # anyio's pool is not an executor, but its threads likewise wait for later work, which may be any attempt's.
        if self._not_its_own is not None or not type(thread).__module__.startswith("anyio."):
            self.threads.add(thread)

    def add_process(self, pid: int, *, is_daemon: bool = False, may_be_pool: bool = False) -> None:
        """As with a thread, a daemon is not waited for unless the attempt is stopped: a pool's serve many attempts."""
        self.has_spawned = True
        for process in family.of_pids([pid]):
            (self._daemons if is_daemon else self._started).add(process)
            if may_be_pool:
                self._pooled.add(process)
            if family.has_left(process, os.getsid(0)):
                self._detached([pid])
                if self._not_its_own is not None:  # For later attempts, which must leave it alone.
                    self._not_its_own[:] = [*filter(family.is_alive, self._not_its_own), process]

    @property
    def may_remain(self) -> bool:
        return bool(self._futures or self.tasks or self.threads or self.has_spawned)

    # Words for what is still running.

    def work(self, *, daemons: bool = False) -> list[str]:
        threads = [thread for thread in self._live_threads() if daemons or not thread.daemon]
        words = [f"the thread {thread.name!r}" for thread in threads[:_MOST_NAMED]]
        return ["work in an executor", *words] if any(not one.done() for one in self._futures.copy()) else words

    def async_work(self) -> list[str]:
        tasks = self.tasks.copy()
        return ["an asyncio task"] if any(not task.done() and task.get_loop().is_running() for task in tasks) else []

    def processes(self, *, detached: bool = False) -> list[str]:
        """One that started a session of its own is meant to live on, so it counts only if the attempt is stopped."""
        if not (found := [process for process in self._found if family.is_alive(process)]):
            found = self._search(detached)
        return [_describe(process) for process in found[:_MOST_NAMED]]

    def _live_threads(self) -> list[threading.Thread]:
        while True:
            with suppress(RuntimeError):  # Another thread added one.
                return [thread for thread in list(self.threads) if thread.is_alive()]

    # Stopping it.

    def cancel(self) -> None:
        """Ask the asyncio tasks to stop, each once, and drop executor work that has not begun."""
        for future in self._futures.copy():
            self.was_disturbed |= not (future.running() or future.done())
            future.cancel()
        for task in self.tasks.copy() - self._asked:
            self.was_disturbed = True
            self._asked.add(task)
            with suppress(RuntimeError):  # A host's loop may have closed.
                task.get_loop().call_soon_threadsafe(task.cancel)

    def spare_pools(self) -> None:
        """Those from `multiprocessing`, which other code in the process may be using."""
        self._started -= set(family.with_descendants(self._pooled, self._found))
        self._found = []

    def terminate(self, *, detached: bool) -> None:
        """Send each process SIGTERM, once."""
        with self._lock:
            processes = [process for process in self._search(detached) if process not in self._asked]
            self._asked.update(processes)
        if outside := [process.pid for process in processes if family.has_left(process, os.getsid(0))]:
            self._detached(outside)
        self._send(processes, signal.SIGTERM)

    def kill(self, *, detached: bool) -> None:
        self._send(self._search(detached), signal.SIGKILL)

    def _send(self, processes: list[psutil.Process], number: int) -> None:
        if processes:
            self.was_disturbed = self.was_signalled = True
            family.send(processes, number)

    def _search(self, detached: bool) -> list[psutil.Process]:
        if not (self.has_spawned or (self._not_its_own is not None and has_had_children())):
            return []
        session = family.in_session(os.getsid(0))
        if self._not_its_own is None:
            is_its = {process: process in self._started or self._is_marked(process) for process in session}
            members, roots = set(is_its), [process for process in is_its if is_its[process]]
        else:
            members = set(session)
            roots = unexplained([*members, *(psutil.Process().children() if detached else ())], self._not_its_own)
        if detached:
            roots += filter(family.is_alive, (*self._started, *self._daemons))
        found = family.with_descendants(roots, family.everything() if detached and roots else members)
        # A member that has ended since it was seen still counts, so that the next search finds what it left.
        self._found = [process for process in found if process in members or family.is_alive(process)]
        self._started.update(self._found)
        return self._found

    def _is_marked(self, process: psutil.Process) -> bool:
        with suppress(psutil.Error, OSError):
            for _ in range(100):  # During an exec, both read as empty.
                if (environment := process.environ()) or process.cmdline():
                    return (environment or process.environ()).get(MARK) == self.mark
                time.sleep(0.001)
        return False


def unexplained(processes: list[psutil.Process], of_startup: list[psutil.Process]) -> list[psutil.Process]:
    """Those that some attempt must have started."""
    helper_pids = _helper_pids()
    kept = [process for process in processes if process in of_startup or process.pid in helper_pids]
    return list(set(processes) - set(family.with_descendants(kept, processes)))


def _helper_pids() -> set[int | None]:
    """With the two that `multiprocessing` starts for itself, which last as long as the process."""
    tracker = getattr(sys.modules.get("multiprocessing.resource_tracker"), "_resource_tracker", None)
    server = getattr(sys.modules.get("multiprocessing.forkserver"), "_forkserver", None)
    own = {getattr(tracker, "_pid", None), getattr(server, "_forkserver_pid", None)}
    return own | {process.pid for process in list(helpers)}


def _describe(process: psutil.Process) -> str:
    try:
        return f"process {process.pid} ({process.name()})"
    except psutil.Error:
        return f"process {process.pid}"
