"""A loopback TCP proxy that breaks the way networks do. All but `drop_at` work for any protocol."""

import socket
import threading
from contextlib import suppress

import hiredis

from tests.support import free_port

HOST = "127.0.0.1"


class Proxy:
    """Forwards `self.port` to `target_port`, which may be changed for later connections."""

    def __init__(self, target_port):
        self.target_port = target_port
        self.port = free_port()
        self.url = f"redis://{HOST}:{self.port}/0"
        self.commands = []
        """The name of every Redis command that a client has sent."""
        self.dropped = threading.Event()
        self._changed = threading.Condition()
        self._listener = None
        self._sockets = set()
        self._blackholed = False
        self._delay = 0
        self._drop = None

    def __enter__(self):
        self.heal()
        return self

    def __exit__(self, *_):
        self.cut()

    def cut(self):
        """Close every connection, and refuse new ones."""
        with self._changed:
            listener, self._listener = self._listener, None
            if listener:
                _hang_up(listener)
                listener.close()
            _hang_up(*self._sockets)
            self._blackholed = False
            self._changed.notify_all()

    def blackhole(self):
        """Keep connections open and accept new ones, but hold all data until `heal`, as a partition does."""
        self._blackholed = True

    def delay(self, seconds):
        """Hold data this long in each direction."""
        self._delay = seconds

    def drop_at(self, number, *, applied):
        """Close the connection that sends the `number`th command from now, before or after Redis has applied it."""
        with self._changed:
            self.dropped.clear()
            self._drop = (len(self.commands) + number, applied)

    def heal(self):
        with self._changed:
            self._blackholed, self._delay, self._drop = False, 0, None
            if not self._listener:
                self._listener = socket.create_server((HOST, self.port))
                _spawn(self._accept, self._listener)
            self._changed.notify_all()

    def _accept(self, listener):
        with suppress(OSError):
            while True:
                _spawn(self._serve, listener.accept()[0])

    def _serve(self, client):
        with suppress(OSError), client, socket.create_connection((HOST, self.target_port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self._changed:
                if not self._listener:
                    return
                self._sockets |= {client, server}
            lose_reply = threading.Event()
            replies = _spawn(self._forward_replies, server, client, lose_reply)
            self._forward_commands(client, server, lose_reply)
            replies.join()
            with self._changed:
                self._sockets -= {client, server}

    def _forward_commands(self, client, server, lose_reply):
        reader = hiredis.Reader()
        with suppress(OSError):
            while data := self._receive(client):
                applied = self._count(reader, data)
                if applied is False:
                    self.dropped.set()
                    break
                if applied:
                    lose_reply.set()
                server.sendall(data)
        _hang_up(client, server)

    def _forward_replies(self, server, client, lose_reply):
        with suppress(OSError):
            while data := self._receive(server):
                if lose_reply.is_set():
                    self.dropped.set()
                    break
                client.sendall(data)
        _hang_up(client, server)

    def _receive(self, source):
        data = source.recv(1 << 16)
        with self._changed:
            if self._delay:
                self._changed.wait(self._delay)
            self._changed.wait_for(lambda: not self._blackholed)
        return data

    def _count(self, reader, data):
        """Whether Redis is to apply the command at which the connection drops; None if there is none in `data`."""
        reader.feed(data)
        with self._changed, suppress(hiredis.ProtocolError):
            while isinstance(command := reader.gets(), list):
                self.commands.append(command[0].decode().upper())
                if self._drop and self._drop[0] == len(self.commands):
                    return self._drop[1]
        return None


def _spawn(target, *arguments):
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


def _hang_up(*sockets):
    for end in sockets:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
