import shutil
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.fleet import Fleet


@pytest.fixture
def example(request, tmp_path):
    """A fleet in a copy of the named example's folder."""
    with ExitStack() as stack:

        def copy(name, url, **env):
            shutil.copytree(request.config.rootpath / "examples" / name, tmp_path, dirs_exist_ok=True)
            fleet = stack.enter_context(Fleet(tmp_path, url))
            fleet.env |= {"HOME": str(tmp_path), "no_proxy": "*", **env}
            return fleet

        yield copy


@pytest.fixture
def mock_site():
    """Serves `answer(path, headers, body)`, which returns a status and a body. Gives the site's URL."""
    with ExitStack() as stack:

        def serve(answer):
            class Handler(BaseHTTPRequestHandler):
                def do_GET(self):
                    sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                    status, body = answer(self.path, self.headers, sent)
                    self.send_response(status)
                    self.send_header("Content-Length", str(len(body)))
                    self.end_headers()
                    self.wfile.write(body)

                do_POST = do_GET

            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
            stack.callback(server.shutdown)
            return f"http://127.0.0.1:{server.server_port}"

        yield serve
