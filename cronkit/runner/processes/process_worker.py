"""A worker that is a process: its socket, its output and its end."""

import codecs
import os
import selectors
import signal
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial

import msgspec
import psutil

from cronkit.durations import SECOND
from cronkit.runner.inbox import Inbox
from cronkit.runner.processes.guard import GuardParent, ProcessGuard, socket_pair
from cronkit.runner.processes.handle import Worker, WorkerExited, WorkerPrinted, WorkerSent
from cronkit.runner.processes.poller import Poller
from cronkit.runner.processes.relay import STDERR, STDOUT, relay
from cronkit.uptime import NEVER, uptime
from cronkit.worker import family
from cronkit.worker.channel import READ_SIZE, FrameReader, frame
from cronkit.worker.protocol import SHOW_STACKS, ForkExited, FromWorker, Started, ToWorker

_decode = msgspec.msgpack.Decoder(list[FromWorker]).decode
_text_decoder = codecs.getincrementaldecoder("utf-8")
_PRINTED_INTERVAL = 100
_LOOK_AGAIN = 20
_SURELY_AWAKE = 20
"""After it has spoken. Looking before every batch would slow a burst."""


class Sender:
    """Sends without ever waiting, since a worker may be frozen or hold its GIL. The socket must not block."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._lock = threading.Lock()
        self._backlog = bytearray()

    def send(self, data: bytes) -> None:
        with self._lock:
            has_thread = bool(self._backlog)
            self._backlog += data if has_thread else data[self._send_some(data) :]
            if self._backlog and not has_thread:
                threading.Thread(target=self._send_backlog, name="cronkit-send", daemon=True).start()

    def _send_some(self, data: bytes | bytearray) -> int:
        try:
            return self._connection.send(data)
        except BlockingIOError:
            return 0
        except OSError:
            return len(data)  # The worker's exit is noticed elsewhere.

    def _send_backlog(self) -> None:
        while True:
            with suppress(OSError, ValueError), selectors.DefaultSelector() as selector:
                selector.register(self._connection, selectors.EVENT_WRITE)
                selector.select(1)
            with self._lock:
                del self._backlog[: self._send_some(self._backlog)]
                if not self._backlog:
                    return


class ProcessWorker(Worker):
    """Leads a session, so that whatever its jobs start dies with it. Its private methods run on the poller's thread."""

    guard: ProcessGuard

    def __init__(self, inbox: Inbox, poller: Poller, guards: GuardParent, start: Callable[[list[int]], None]) -> None:
        """`start` is given the process's socket, standard output and standard error."""
        super().__init__()
        self.process: psutil.Process | None = None
        self.ended = threading.Event()
        self.on_fork_exited: Callable[[ForkExited], None] = lambda message: None
        self._inbox, self._poller, self._guards = inbox, poller, guards
        self._frames = FrameReader()
        self._code: int | None = None
        self._has_hung_up = self._has_exited = self._is_gone = False
        self._printed_at = self._spoke_at = 0.0
        with ExitStack() as theirs, ExitStack() as ours:
            self.socket, other = socket_pair()
            ours.enter_context(self.socket)
            descriptors = [theirs.enter_context(other).fileno()]
            self._pipes = {}
            for stream in (STDOUT, STDERR):
                read, write = os.pipe()
                ours.callback(os.close, read)
                theirs.callback(os.close, write)
                os.set_blocking(read, False)
                self._pipes[read] = relay(stream), _text_decoder("backslashreplace")
                descriptors.append(write)
            start(descriptors)
            ours.pop_all()
        self._sender = Sender(self.socket)
        poller.call(self._watch)

    def send(self, messages: Sequence[ToWorker]) -> None:
        self._sender.send(frame(messages))

    def kill(self) -> None:
        self.killed = True
        with suppress(OSError):
            if self.process is None:
                self.socket.shutdown(socket.SHUT_RDWR)  # It exits as soon as it finds that.
            elif not self._is_gone:
                os.killpg(self.process.pid, signal.SIGKILL)

    def is_frozen(self) -> bool:
        if self.process is None or uptime() < self._spoke_at + _SURELY_AWAKE:
            return False
        return family.is_frozen(self.process)

    def size(self) -> int:
        with suppress(psutil.Error):
            return self.process.memory_info().rss if self.process else 0
        return 0

    def stop_from_outside(self, *, show_stack: bool) -> bool:
        if self.process is None:
            return False
        family.send([self.process] * show_stack, SHOW_STACKS)
        family.send(others := self._subprocesses(), signal.SIGTERM)
        return bool(others)

    def exited(self, code: int | None) -> None:
        """From any thread: its parent has seen it exit."""
        self._poller.call(partial(self._exited, code))

    def close(self) -> None:
        if self.process:
            self.guard.close()
        self.socket.close()

    def _watch(self) -> None:
        self._poller.watch(self.socket.fileno(), self._read)
        for descriptor in self._pipes:
            self._poller.watch(descriptor, partial(self._read_output, descriptor))

    def _read(self) -> bool:
        """Returns whether there may be more."""
        try:
            data = self.socket.recv(READ_SIZE)
            messages = [message for body in self._frames.feed(data) for message in _decode(body)]
        except BlockingIOError:
            return False
        except (OSError, msgspec.DecodeError):  # Or a job wrote to the socket. No result could be read after that.
            data, messages = b"", []
        if not data:
            self._end()
        elif messages:
            self._pass_on(messages)
        return bool(data)

    def _pass_on(self, messages: list[FromWorker]) -> None:
        self._spoke_at = uptime()
        self._drain_output()  # What it printed before it spoke comes first.
        if isinstance(first := messages[0], Started):
            try:
                process = psutil.Process(first.pid)
                self.guard, self.process = ProcessGuard(self._guards, first.pid), process
            except (OSError, psutil.Error):  # It has died already, or no descriptor is left for its guard.
                self._end()
                return
        for message in messages:
            if type(message) is ForkExited:
                self.on_fork_exited(message)
        if any(type(message) is not ForkExited for message in messages):
            self._inbox.put(WorkerSent(self, messages))

    def _read_output(self, descriptor: int) -> None:
        try:
            data = os.read(descriptor, READ_SIZE)
        except BlockingIOError:
            return
        if not data:
            self._poller.forget(descriptor)
            os.close(descriptor)
            del self._pipes[descriptor]
            return
        onward, decoder = self._pipes[descriptor]
        onward.put(data, may_wait=True)
        if capture := self.capture:
            capture.write(decoder.decode(data))
            if uptime() > self._printed_at + _PRINTED_INTERVAL:  # The rest is picked up each second.
                self._printed_at = uptime()
                self._inbox.put(WorkerPrinted(self))

    def _drain_output(self) -> None:
        """One read takes all that a pipe holds."""
        for descriptor in list(self._pipes):
            self._read_output(descriptor)

    def _exited(self, code: int | None) -> None:
        self._code, self._has_exited = code, True
        while not self._has_hung_up and self._read():
            pass
        self._end()
        if self._is_gone:
            self._report()

    def _end(self) -> None:
        """Its socket has closed, or it has exited. Either may come without the other."""
        if not self._has_hung_up:
            self._has_hung_up = True
            self._poller.forget(self.socket.fileno())
            self._clear_session()

    def _clear_session(self) -> None:
        """A worker that was dismissed has sent its subprocesses SIGTERM, and they have until it is killed."""
        others = []
        with suppress(OSError):
            others = self._subprocesses()
        if others and self.kill_at != NEVER and not self.killed:
            self._poller.later(_LOOK_AGAIN, self._clear_session)
            return
        self.kill()
        self._is_gone = True
        if self.process and others:
            family.kill_sessions([self.process.pid])
        self._drain_output()
        self._poller.later(0 if self._has_exited else SECOND, self._report)  # Its parent may be frozen or dead.

    def _subprocesses(self) -> list[psutil.Process]:
        return [one for one in family.in_session(self.process.pid) if one != self.process] if self.process else []

    def _report(self) -> None:
        if not self.ended.is_set():
            self.capture = None
            self.ended.set()
            self._inbox.put(WorkerExited(self, _describe_exit(self._code)))


def _describe_exit(code: int | None) -> str:
    if code is not None and code < 0:
        return f"was killed by signal {-code} ({signal.strsignal(-code)})"
    return "exited" if code is None else f"exited with code {code}"
