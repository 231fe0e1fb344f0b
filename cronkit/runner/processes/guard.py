"""The coordinator's end of a worker's guard, which stops the worker's code before its lease can end."""

import os
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from cronkit.runner.processes.interpreter import python
from cronkit.uptime import NEVER, uptime
from cronkit.worker.family import is_frozen, of_pids

_SCRIPT = Path(__file__).with_name("guard_process.py")
_ORDER_SIZE = 4
_REPLY_SECONDS = 1
_LEAST_EXTENSION = 100


class Guard:
    deadline = NEVER

    @property
    def has_expired(self) -> bool:
        """The worker has been killed for it."""
        return False

    def set(self, deadline: float) -> None:
        raise NotImplementedError

    def confirm(self) -> bool:
        """Wait until the deadline is in force. No attempt may start before that."""
        return True


class GuardParent:
    """The tiny process that guards are forked from, so that each costs little time and memory."""

    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._lock = threading.RLock()

    def start_guard(self, worker: int, orders: socket.socket) -> None:
        with self._lock:
            if self._running and _is_stuck(self._running[0]):
                self.close()
            if self._running is None:
                ours, theirs = socket_pair()
                with theirs:
                    command = [python(), "-I", "-S", str(_SCRIPT)]
                    process = subprocess.Popen(
                        command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, start_new_session=True
                    )
                self._running = process, ours
            socket.send_fds(self._running[1], [worker.to_bytes(_ORDER_SIZE)], [orders.fileno()])

    def end_guard(self, worker: int) -> None:
        with self._lock, suppress(OSError):
            if self._running:
                self._running[1].send((-worker).to_bytes(_ORDER_SIZE, signed=True))

    def close(self) -> None:
        """Its guards go on. The next one is forked from a new parent."""
        with self._lock:
            if self._running:
                (process, orders), self._running = self._running, None
                process.kill()
                process.wait()
                orders.close()


def _is_stuck(process: subprocess.Popen[bytes]) -> bool:
    return process.poll() is not None or any(map(is_frozen, of_pids([process.pid])))


def socket_pair() -> tuple[socket.socket, socket.socket]:
    """Our end never blocks. The other always does, whatever default a host has set."""
    ours, theirs = socket.socketpair()
    ours.setblocking(False)
    os.set_blocking(theirs.fileno(), True)
    return ours, theirs


class ProcessGuard(Guard):
    def __init__(self, parent: GuardParent, worker: int) -> None:
        self._parent, self._worker = parent, worker
        self._replies_awaited = 1
        self._socket, theirs = socket_pair()
        self._socket.settimeout(_REPLY_SECONDS)
        with theirs, suppress(OSError):  # Then it does not answer, and its worker is replaced.
            self._socket.sendall(b"0?\n")  # Its first answer is the slowest, so that is not left until a tick.
            parent.start_guard(worker, theirs)

    @property
    def has_expired(self) -> bool:
        return uptime() >= self.deadline - 1

    def set(self, deadline: float) -> None:
        """Move the deadline. A later one needs no reply: if it never arrives, the worker only dies early."""
        if self.has_expired:  # The worker has been killed, and the deadline stays to say why.
            return
        sooner = deadline < self.deadline
        if sooner or deadline > self.deadline + _LEAST_EXTENSION:
            self.deadline = deadline
            self._replies_awaited += sooner
            order = f"{0 if deadline == NEVER else max(1, int(deadline))}{'?' if sooner else ''}\n"
            try:
                self._socket.sendall(order.encode())
            except OSError:
                self._parent.end_guard(self._worker)

    def confirm(self) -> bool:
        try:
            while self._replies_awaited and (replies := self._socket.recv(self._replies_awaited)):
                self._replies_awaited -= len(replies)
        except OSError:
            return False
        return not self._replies_awaited and not self.has_expired

    def close(self) -> None:
        with suppress(OSError):
            self._socket.send(b"\n")
        self._parent.end_guard(self._worker)
        self._socket.close()
