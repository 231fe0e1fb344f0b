"""The coordinator's handles on its workers."""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Protocol

import msgspec

from cronkit.runner.channel import Sender, frames
from cronkit.runner.clock import NEVER, uptime
from cronkit.runner.guard import Guard
from cronkit.runner.inbox import Inbox
from cronkit.runner.messages import FromWorker, Heard, Notify, ToWorker

if TYPE_CHECKING:
    from cronkit.runner.attempt import Attempt

_PROGRAM = "cronkit.launch.worker"
_decode = msgspec.msgpack.Decoder(list[FromWorker]).decode


class Listener(Protocol):
    """Called on the coordinator's thread."""

    def heard(self, worker: "Worker", messages: list[FromWorker]) -> None: ...
    def exited(self, worker: "Worker", how: str) -> None: ...


class Switchboard:
    """A listener for workers that start before their coordinator exists. It keeps what they say until then."""

    def __init__(self) -> None:
        self.early: list[tuple[Worker, list[FromWorker]]] = []
        self.exits: list[tuple[Worker, str]] = []
        self._listener: Listener | None = None

    def connect(self, listener: Listener) -> None:
        self._listener = listener
        while self.early:
            listener.heard(*self.early.pop(0))
        while self.exits:
            listener.exited(*self.exits.pop(0))

    def heard(self, worker: "Worker", messages: list[FromWorker]) -> None:
        if self._listener:
            self._listener.heard(worker, messages)
        else:
            self.early.append((worker, messages))

    def exited(self, worker: "Worker", how: str) -> None:
        if self._listener:
            self._listener.exited(worker, how)
        else:
            self.exits.append((worker, how))


class Worker:
    guard: Guard | None = None
    """None for the worker inside a host application, which is never killed."""

    def __init__(self) -> None:
        self.attempts: dict[str, Attempt] = {}
        self.ready = False
        self.frozen = False
        self.retiring = False
        """It gets no more attempts."""
        self.lane: str | None = None
        """That of its present or last attempts; None while it is fresh."""
        self.idle_since = uptime()
        self.kill_at = NEVER
        self.unheard: deque[Notify] = deque()
        """Failures that it was told of, and whose hooks it has yet to call."""

    @property
    def usable(self) -> bool:
        return self.ready and not self.retiring and not self.frozen

    def send(self, messages: Sequence[ToWorker]) -> None:
        raise NotImplementedError

    def kill(self) -> None:
        raise NotImplementedError


class ProcessWorker(Worker):
    """Leads a process group, so that whatever its jobs start dies with it."""

    guard: Guard

    def __init__(self, args: Sequence[str], env: Mapping[str, str], inbox: Inbox, listener: Listener) -> None:
        super().__init__()
        self._inbox, self._listener, self._gone = inbox, listener, False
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
        self.retiring = True
        if not self._gone:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def _read(self) -> None:
        for body in frames(self._socket):
            self._inbox.put(partial(self._deliver, body))

    def _deliver(self, body: bytes) -> None:
        messages = _decode(body)
        for message in messages if self.unheard else ():
            if isinstance(message, Heard):
                self.unheard.popleft()
        self._listener.heard(self, messages)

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
        self._inbox.put(partial(self._exited, code))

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

    def _exited(self, code: int | None) -> None:
        self.guard.close()
        self._socket.close()
        if code is not None and code < 0:
            how = f"was killed by signal {-code} ({signal.strsignal(-code)})"
        else:
            how = "exited" if code is None else f"exited with code {code}"
        self._listener.exited(self, how)


def _thread(name: str, target: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=target, name=name, daemon=True)
    thread.start()
    return thread
