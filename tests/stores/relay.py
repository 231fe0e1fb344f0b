"""A TCP relay that fails the way networks do."""

import select
import socket
import socketserver
import threading
from contextlib import suppress


class Relay(socketserver.ThreadingTCPServer):
    """`rule(data, to_server)` sees each chunk, and may return "stall" (for good, before it) or "drop"."""

    def __init__(self, url, port):
        super().__init__(("127.0.0.1", 0), _Link)
        self.target = ("127.0.0.1", port)
        self.url = url.replace(f":{port}/", f":{self.server_address[1]}/")
        self.rule = lambda data, to_server: None
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Link(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.target) as upstream:
            peers = {self.request: upstream, upstream: self.request}
            for end in peers:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not self.server.closing.is_set():
                for source in select.select(peers, [], [], 0.02)[0]:
                    data = source.recv(65536)
                    action = self.server.rule(data, source is self.request) if data else "drop"
                    if action == "stall":
                        self.server.closing.wait()
                    if action:
                        return
                    peers[source].sendall(data)
