"""Batches of messages over a socket."""

import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec

from cronkit.worker.protocol import Message

_HEADER = 4
_encode = msgspec.msgpack.Encoder().encode


def frame(messages: Sequence[Message]) -> bytes:
    body = _encode(messages)
    return len(body).to_bytes(_HEADER) + body


def frames(connection: socket.socket) -> Iterator[bytes]:
    """Each batch, still encoded, until the other side is gone."""
    with suppress(OSError), connection.makefile("rb") as stream:
        while size := int.from_bytes(stream.read(_HEADER)):
            if len(body := stream.read(size)) < size:
                return
            yield body


class Sender:
    """Sends without ever waiting, since a worker may be frozen or hold its GIL."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._lock = threading.Lock()
        self._backlog: list[bytes] | None = None

    def send(self, messages: Sequence[Message]) -> None:
        data = frame(messages)
        with self._lock:
            if self._backlog is not None:
                self._backlog.append(data)
                return
            try:
                sent = self._connection.send(data, socket.MSG_DONTWAIT)
            except BlockingIOError:
                sent = 0
            except OSError:
                return  # The worker's exit is noticed elsewhere.
            if sent < len(data):
                self._backlog = [data[sent:]]
                threading.Thread(target=self._send_backlog, name="cronkit-send", daemon=True).start()

    def _send_backlog(self) -> None:
        while True:
            with self._lock:
                data = b"".join(self._backlog or ())
                self._backlog = [] if data else None
            if not data:
                return
            with suppress(OSError):
                self._connection.sendall(data)
