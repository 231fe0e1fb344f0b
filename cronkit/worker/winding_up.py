"""Which of an attempt's leftovers keep its lock, and how they are stopped."""

import threading
import time
from concurrent.futures.thread import _threads_queues
from contextvars import Context
from enum import Enum, auto

from cronkit.definitions.signal import AbortSignal
from cronkit.durations import SECOND
from cronkit.policy.leases import TIME_TO_STOP
from cronkit.uptime import NEVER, uptime
from cronkit.worker.current import Tracked
from cronkit.worker.interrupting import contexts_of, is_in_use
from cronkit.worker.leftovers import Leftovers
from cronkit.worker.process_state import ProcessState

_LONGEST_PAUSE_SECONDS = 0.2
_WAIT_FOR_DAEMONS = 5 * SECOND
"""Limited, since a library's never end, and an isolated job is expected to give its memory back."""


class Place(Enum):
    OWN = auto()
    """A process to itself, which is ended after a stop."""
    SHARED = auto()
    """A worker with other attempts, which is ended after a stop unless that is plainly needless."""
    HOST = auto()
    """The process of an embedding application, which is never ended."""


def other_threads() -> list[threading.Thread]:
    """Those of the app and its libraries, apart from executors', whose work is known."""
    threads = [thread for thread in threading.enumerate() if thread is not threading.main_thread()]
    return [thread for thread in threads if not thread.name.startswith("cronkit") and thread not in _threads_queues]


class WindingUp:
    def __init__(
        self, leftovers: Leftovers, place: Place, process: ProcessState | None, *, waits_for_daemons: bool
    ) -> None:
        self._leftovers, self._place, self._waits_for_daemons = leftovers, place, waits_for_daemons
        self._process, self._was_stopped = process, False
        self._contexts: list[Context] = []
        self._returned_at = self._kill_at = NEVER

    def stop(self) -> None:
        """Send its subprocesses SIGTERM, and SIGKILL when their time is up, since the function may wait for them."""
        if self._kill_at == NEVER:
            self._kill_at = uptime() + TIME_TO_STOP
            self._leftovers.terminate(detached=True)
            if self._place is not Place.OWN and self._leftovers.has_spawned:
                while uptime() < self._kill_at and self._leftovers.processes(detached=True):
                    time.sleep(_LONGEST_PAUSE_SECONDS)
                self._leftovers.kill(detached=True)

    def hurry(self) -> None:
        self._kill_at = 0
        self._leftovers.kill(detached=self._was_stopped or self._returned_at == NEVER)

    def begin(self, execution: Tracked, *, was_stopped: bool) -> str | None:
        """The function has ended. Returns words for what keeps the lock, if anything does."""
        self._was_stopped, self._returned_at = was_stopped, uptime()
        if was_stopped and self._place is Place.HOST and other_threads():
            self._contexts = contexts_of(execution)
        if remaining := self._remaining(is_stopping=was_stopped):
            return " and ".join(remaining)
        return "threads or processes that may be doing its work" if self._needs_exit() else None

    def wait(self, signal: AbortSignal) -> bool:
        """Until nothing known keeps the lock. Returns whether the process must end as well."""
        pause = 0.001
        while True:
            if is_stopping := signal.aborted:
                if self._was_stopped:
                    self._leftovers.cancel()
                elif self._place is not Place.HOST:
                    return True  # They end with the process, as its other attempts may be using them.
                else:
                    self._leftovers.spare_pools()
                self._kill_at = min(self._kill_at, uptime() + TIME_TO_STOP)
                end = self._leftovers.kill if uptime() >= self._kill_at else self._leftovers.terminate
                end(detached=self._was_stopped)
            if not self._remaining(is_stopping):
                return self._needs_exit()
            if is_stopping:
                time.sleep(pause)
            elif signal.wait(pause):
                pause = 0.001
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)

    def _remaining(self, is_stopping: bool) -> list[str]:
        leftovers = self._leftovers
        processes = leftovers.processes(detached=self._was_stopped)
        if self._was_stopped:
            elsewhere = ["work on a library's thread"] if any(map(is_in_use, self._contexts)) else []
            return processes + leftovers.work() + leftovers.async_work() + elsewhere
        if is_stopping:
            return processes  # In a host, nothing can end its threads.
        if self._waits_for_daemons and uptime() < self._returned_at + _WAIT_FOR_DAEMONS:
            return processes + leftovers.work(daemons=True) + leftovers.async_work()
        return processes + leftovers.work()

    def _needs_exit(self) -> bool:
        if self._place is not Place.SHARED or self._process is None or not self._was_stopped:
            return False
        return bool(self._leftovers.was_signalled or other_threads() or self._process.has_new_subprocesses())
