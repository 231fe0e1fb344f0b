"""The template: a process that has imported the app, runs no job, and forks the workers."""

import ctypes
import os
import signal
import socket
import sys
import weakref
from contextlib import suppress
from posix import waitpid  # As they are, before gevent or anything else replaces them.
from signal import signal as set_handler
from typing import Any

from cronkit.launch.fork_safety import ForkSafety, fork_quietly
from cronkit.worker.channel import FORK_REQUEST_SIZE, send_to_coordinator
from cronkit.worker.process_state import flush_streams
from cronkit.worker.protocol import CanFork, CannotFork, ForkExited, FromWorker

_PR_SET_CHILD_SUBREAPER = 36


class Template:
    def __init__(self, connection: socket.socket, safety: ForkSafety) -> None:
        self._connection, self._safety = connection, safety
        self._numbers: dict[int, int] = {}
        """Of the request that each worker was forked for, by its process id."""
        self._is_forking = False
        """A child that exits meanwhile must not be reaped before it is known."""

    def serve(self) -> int | None:
        """In each new worker it returns that worker's socket. In the template it returns when the runner is gone."""
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # A container may have no init to reap orphans.
        apps_handler = set_handler(signal.SIGCHLD, self._reap)
        # Such as the removal of a temporary folder, which the first worker to exit would take from the others.
        finalizers = [one for one in list(weakref.finalize._registry) if one.atexit]  # type: ignore[attr-defined]
        _set_atexit(finalizers, False)
        self._send(CanFork())
        problem = None
        while request := self._next_request():
            number, descriptors = request
            self._is_forking = True
            if not problem and (problem := self._safety.problem(descriptors)):
                self._send(CannotFork(problem))
            if not problem and self._fork(number) == 0:
                set_handler(signal.SIGCHLD, apps_handler)
                return self._become_worker(*descriptors)
            self._is_forking = False
            self._reap()
            for descriptor in descriptors:
                os.close(descriptor)
        _set_atexit(finalizers, True)
        return None

    def _next_request(self) -> tuple[int, list[int]] | None:
        with suppress(OSError):
            number, descriptors, *_ = socket.recv_fds(self._connection, FORK_REQUEST_SIZE, 3)
            if number:
                return int.from_bytes(number), descriptors
        return None

    def _fork(self, number: int) -> int | None:
        flush_streams()
        with suppress(OSError):  # The coordinator sees the worker's socket close.
            pid = fork_quietly()
            self._numbers[pid] = number
            return pid
        return None

    def _become_worker(self, connection: int, stdout: int, stderr: int) -> int:
        os.setsid()
        for stream, descriptor in enumerate([stdout, stderr], 1):
            os.dup2(descriptor, stream)
            os.close(descriptor)
        if random := sys.modules.get("numpy.random"):
            random.seed()  # Or every worker would draw the same numbers. Python does this for its own `random`.
        return connection

    def _reap(self, *_: object) -> None:
        with suppress(ChildProcessError):
            while not self._is_forking and (ended := waitpid(-1, os.WNOHANG))[0]:
                if (number := self._numbers.pop(ended[0], None)) is not None:
                    self._send(ForkExited(number, os.waitstatus_to_exitcode(ended[1])))

    def _send(self, message: FromWorker) -> None:
        send_to_coordinator(self._connection, [message])


def _set_atexit(finalizers: list[Any], atexit: bool) -> None:
    for finalizer in finalizers:
        finalizer.atexit = atexit
