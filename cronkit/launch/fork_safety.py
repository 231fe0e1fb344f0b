"""Whether this process can be forked: its copies must share nothing that they cannot, and lack no thread."""

import _socket
import fcntl
import os
import re
import signal
import socket
import stat
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from posix import fork, waitpid  # As they are, before gevent or anything else replaces them.
from select import select

import msgspec

from cronkit.worker.leftovers import session_members

_SETTLING_SECONDS = 0.3
"""For what passes: a thread that is just ending, or a file that one reads now and then."""
_TRIAL_SECONDS = 5
_NATIVE = "a thread outside Python"


def descriptors() -> set[int]:
    numbers = set(map(int, os.listdir("/proc/self/fd")))
    return {number for number in numbers if os.path.lexists(f"/proc/self/fd/{number}")}  # Less the listing's own.


def fork_quietly() -> int:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Of threads, which are checked here.
        return fork()


class ForkSafety:
    def __init__(self) -> None:
        """Made before the import, to know which descriptors are not the app's."""
        self._harmless = descriptors()
        self._threads: Counter[str] = Counter()
        """Those that are known to come back in a fork."""

    def problem(self, ours: Iterable[int] = ()) -> str | None:
        """Asked before each fork, since a thread of the app's may have opened or started something since."""
        harmless = self._harmless | set(ours)
        if what := _lasting(lambda: _open_besides(harmless)):
            return f"the import leaves {what} open"
        # A trial runs the app's fork handlers, so there is one before the wait and one after it, and none during it.
        if self._missing_thread() and _lasting(self._unknown_thread) and (missing := self._missing_thread()):
            return f"the import starts {missing}, which a fork would lack"
        return None

    def subprocess_problem(self) -> str | None:
        """Only its parent can wait for a subprocess, and `multiprocessing` refuses to serve any other."""
        if children := session_members():
            return f"the import leaves process {children[0].pid} running"
        return None

    def _unknown_thread(self) -> str | None:
        return next(iter(_threads() - self._threads), None)

    def _missing_thread(self) -> str | None:
        """By a trial. Libraries that are written for forking servers restart their threads, or stop them first."""
        if not self._unknown_thread():
            return None
        read, write = os.pipe()
        if (pid := fork_quietly()) == 0:
            try:
                os.write(write, msgspec.json.encode(_threads()))
            finally:
                os._exit(0)
        os.close(write)
        with open(read, "rb", buffering=0) as answer:
            has_answered = select([answer], [], [], _TRIAL_SECONDS)[0]
            self._threads = Counter(msgspec.json.decode((has_answered and answer.read(65536)) or b"{}"))
        os.kill(pid, signal.SIGKILL)
        with suppress(ChildProcessError):
            waitpid(pid, 0)
        return self._unknown_thread()


def _lasting(find: Callable[[], str | None]) -> str | None:
    deadline = time.monotonic() + _SETTLING_SECONDS
    while (found := find()) and time.monotonic() < deadline:
        time.sleep(0.01)
    return found


def _threads() -> Counter[str]:
    names = [re.sub(r"[-_]?\d+", "", one.name) for one in threading.enumerate() if one is not threading.main_thread()]
    threads = Counter(f"the thread {name!r}" for name in names)
    threads[_NATIVE] = len(os.listdir("/proc/self/task")) - len(names) - 1
    return +threads


def _open_besides(harmless: set[int]) -> str | None:
    for descriptor in descriptors() - harmless:
        with suppress(OSError):
            if what := _unshareable(descriptor):
                return what
    return None


def _unshareable(descriptor: int) -> str | None:
    mode, name = os.fstat(descriptor).st_mode, os.readlink(f"/proc/self/fd/{descriptor}")
    if stat.S_ISSOCK(mode):
        return _connection(descriptor)
    is_only_written = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_WRONLY
    if is_only_written or stat.S_ISCHR(mode) or stat.S_ISDIR(mode):
        return None  # Such as a log. Readers would take each other's data, or move each other's place in a file.
    return f"the file {name}" if name.startswith("/") else "a pipe" if stat.S_ISFIFO(mode) else "an event loop"


def _connection(descriptor: int) -> str | None:
    one = _socket.socket(fileno=descriptor)
    try:
        if one.type == socket.SOCK_DGRAM:
            return None  # Such as to syslog or statsd.
        with suppress(OSError):
            if isinstance(peer := one.getpeername(), tuple):
                return f"a connection to {peer[0]} port {peer[1]}"
            return f"a connection to {peer}" if peer else "a pair of sockets, as an event loop has,"
        return "a socket"
    finally:
        one.detach()
