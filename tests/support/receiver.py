"""A web server on loopback that stands in for Slack, Healthchecks.io or Sentry."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Received(NamedTuple):
    path: str
    headers: dict
    body: bytes
    status: int


class Receiver:
    def __init__(self):
        self.requests, self.status, self.headers = [], 200, {}
        self.may_answer = threading.Event()
        self.may_answer.set()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body, status = self.rfile.read(int(self.headers.get("Content-Length", 0))), receiver.status
                receiver.requests.append(Received(self.path, dict(self.headers), body, status))
                receiver.may_answer.wait()
                self.send_response(status)
                for header in receiver.headers.items():
                    self.send_header(*header)
                self.end_headers()

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.address}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.may_answer.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def paths(self):
        return [request.path for request in self.requests]

    @property
    def posts(self):
        """Those that it accepted."""
        return [json.loads(request.body) for request in self.requests if request.body and request.status == 200]
