"""The coordinator's handles on its workers."""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from cronkit.runner.inbox import Inbox
from cronkit.runner.processes.guard import Guard
from cronkit.uptime import NEVER, uptime
from cronkit.worker.channel import Sender, frames
from cronkit.worker.protocol import FromWorker, ToWorker

_PROGRAM = "cronkit.launch.worker_main"
_decode = msgspec.msgpack.Decoder(list[FromWorker]).decode


class Worker:
    guard: Guard | None = None
    """None for the worker inside a host application, which is never killed."""

    def __init__(self) -> None:
        self.frozen = False
        self.killed = False
        # Set by `WorkerPool`.
        self.ready = False
        self.retiring = False
        """It gets no more attempts."""
        self.load = 0
        """How many attempts it has."""
        self.placement: str | None = None
        """That of its present or last attempts; None while it is fresh."""
        self.idle_since = uptime()
        self.kill_at = NEVER

    @property
    def is_leaving(self) -> bool:
        return self.retiring or self.killed

    @property
    def usable(self) -> bool:
        return self.ready and not (self.retiring or self.killed or self.frozen)

    def send(self, messages: Sequence[ToWorker]) -> None:
        raise NotImplementedError

    def kill(self) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """Release what the coordinator held for it, once it has exited."""


class WorkerSent(NamedTuple):
    worker: Worker
    messages: list[FromWorker]


class WorkerExited(NamedTuple):
    worker: Worker
    how: str
    """Such as "exited with code 1"."""


class ProcessWorker(Worker):
    """Leads a process group, so that whatever its jobs start dies with it."""

    guard: Guard

    def __init__(self, args: Sequence[str], env: Mapping[str, str], inbox: Inbox) -> None:
        super().__init__()
        self._inbox, self._gone = inbox, False
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", _PROGRAM, str(theirs.fileno()), *args],
                env={**os.environ, **env},
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._sender = Sender(self._socket)
        try:
            self.guard = Guard(self._process.pid)
        except OSError:
            self.kill()
            raise
        self._reader = _thread("cronkit-read", self._read)
        _thread("cronkit-watch", self._watch)

    def send(self, messages: Sequence[ToWorker]) -> None:
        self._sender.send(messages)

    def kill(self) -> None:
        self.killed = True
        if not self._gone:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def _read(self) -> None:
        try:
            for body in frames(self._socket):
                self._inbox.put(WorkerSent(self, _decode(body)))
        except msgspec.DecodeError:  # A job wrote to the socket. No result could be read after that.
            self.kill()

    def _watch(self) -> None:
        code = self._wait_for_exit()
        self.kill()
        self._gone, self._process.returncode = True, code or 0
        with suppress(ChildProcessError):
            while True:
                os.waitpid(-self._process.pid, 0)
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._reader.join()  # What the worker said before it died comes first.
        self._inbox.put(WorkerExited(self, _describe_exit(code)))

    def _wait_for_exit(self) -> int | None:
        """It waits on the whole group: as a container's first process, the runner inherits the jobs' orphans."""
        while True:
            try:
                pid, status = os.waitpid(-self._process.pid, os.WUNTRACED | os.WCONTINUED)
            except ChildProcessError:
                return None  # A host such as gunicorn reaps every child.
            if pid != self._process.pid:
                continue
            self.frozen = os.WIFSTOPPED(status)
            if not self.frozen and not os.WIFCONTINUED(status):
                return os.waitstatus_to_exitcode(status)
            self._inbox.wake()

    def close(self) -> None:
        self.guard.close()
        self._socket.close()


def _describe_exit(code: int | None) -> str:
    if code is not None and code < 0:
        return f"was killed by signal {-code} ({signal.strsignal(-code)})"
    return "exited" if code is None else f"exited with code {code}"


def _thread(name: str, target: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=target, name=name, daemon=True)
    thread.start()
    return thread
