"""The coordinator's end of a worker's guard, which stops the worker's code before its lease can end."""

import socket
import subprocess
import sys
from pathlib import Path

from cronkit.uptime import NEVER, uptime

_SCRIPT = Path(__file__).with_name("guard_process.py")
_REPLY_SECONDS = 1
_LEAST_EXTENSION = 100


class Guard:
    def __init__(self, group: int) -> None:
        self.deadline = NEVER
        self._replies_awaited = 0
        self._socket, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-I", "-S", str(_SCRIPT), str(group)]
            self._process = subprocess.Popen(
                command, stdin=theirs.fileno(), stdout=theirs.fileno(), start_new_session=True
            )
        self._socket.settimeout(_REPLY_SECONDS)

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
                self._process.kill()

    def confirm(self) -> bool:
        """Wait until the deadline is in force. No attempt may start before that."""
        try:
            while self._replies_awaited and (replies := self._socket.recv(self._replies_awaited)):
                self._replies_awaited -= len(replies)
        except OSError:
            return False
        return not self._replies_awaited and not self.has_expired

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._socket.close()
