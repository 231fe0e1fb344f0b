"""Batches of messages over a socket."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec

from cronkit.worker.protocol import Message

READ_SIZE = 64 * 1024
FORK_REQUEST_SIZE = 8
"""The template is sent no frames: only a number, with the descriptors for the new worker."""
_MARK = b"\xc1ck"
"""Begins each frame, so that bytes which a job wrote to the socket are never taken for a length."""
_HEADER = len(_MARK) + 4
_encode = msgspec.msgpack.Encoder().encode


def frame(messages: Sequence[Message]) -> bytes:
    body = _encode(messages)
    return _MARK + len(body).to_bytes(4) + body


def send_to_coordinator(connection: socket.socket, messages: Sequence[Message]) -> None:
    with suppress(OSError):  # Its end is noticed by the reader.
        connection.sendall(frame(messages))


class FrameReader:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[bytearray]:
        """Each batch that is now whole, still encoded."""
        buffer = self._buffer
        buffer += data
        while len(buffer) >= _HEADER:
            if not buffer.startswith(_MARK):
                raise msgspec.DecodeError("these bytes are not a frame")
            if len(buffer) < (end := _HEADER + int.from_bytes(buffer[len(_MARK) : _HEADER])):
                return
            body = buffer[_HEADER:end]
            del buffer[:end]
            yield body


def frames(connection: socket.socket) -> Iterator[bytearray]:
    """Until the other side is gone."""
    reader = FrameReader()
    with suppress(OSError):
        while data := connection.recv(READ_SIZE):
            yield from reader.feed(data)
