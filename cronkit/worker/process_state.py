"""What a job can change for its whole process, and putting that back for the next one."""

import ctypes
import os
import signal
import sys
import threading
from contextlib import suppress

import psutil

from cronkit.worker import family
from cronkit.worker.leftovers import has_had_children, unexplained

_SIGNALS = [signal.SIGALRM, signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGPIPE, signal.SIGTERM]
_SIGNALS += [signal.SIGUSR1, signal.SIGUSR2]
_flush_c_streams = ctypes.CDLL(None).fflush


def flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):  # The app may have put anything there.
            stream.flush()
    _flush_c_streams(None)


def _subprocesses() -> list[psutil.Process]:
    return [*family.in_session(os.getpid()), *psutil.Process().children()] if has_had_children() else []


class ProcessState:
    """As the import and the `startup` hooks left it."""

    def __init__(self) -> None:
        self.subprocesses = _subprocesses()
        self._folder = None
        with suppress(OSError):  # A deploy may have deleted it.
            self._folder = os.getcwd()
        self._environment = os.environ.copy()
        self._handlers = [signal.getsignal(number) for number in _SIGNALS]
        os.umask(umask := os.umask(0o077))
        self._umask = umask
        self._job: str | None = None

    def has_new_subprocesses(self) -> bool:
        return any(map(family.is_alive, unexplained(_subprocesses(), self.subprocesses)))

    def enter(self, job: str) -> None:
        """A job keeps what it set itself, since it may set that only once."""
        if self._job not in (None, job):
            os.umask(self._umask)
            for name in os.environ.keys() - self._environment:
                del os.environ[name]
            os.environ.update(self._environment.items() - os.environ.items())
            if threading.current_thread() is threading.main_thread():
                for number, handler in zip(_SIGNALS, self._handlers, strict=True):
                    if handler is not None:
                        signal.signal(number, handler)
        self._job = job

    def leave(self) -> None:
        """No attempt is running any more."""
        if self._job:
            signal.alarm(0)
        if self._folder:
            with suppress(OSError):
                os.chdir(self._folder)
