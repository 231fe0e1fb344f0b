import socket
import threading
from contextlib import ExitStack, closing

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright
from starlette.testclient import TestClient

from cronkit import App
from cronkit.dashboard import create_dashboard
from tests.client.world import World
from tests.support import require

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture
def app(redis_server):
    app = App(redis_server.url)
    with closing(app.store):
        yield app


@pytest.fixture
def world(app):
    return World(app)


@pytest.fixture
def client_of():
    """Calls an ASGI app in process. Its forms come from the dashboard's own origin."""

    def make(site, base="http://localhost", peer="127.0.0.1"):
        return TestClient(site, base_url=base, client=(peer, 50000), headers={"Origin": base})

    return make


@pytest.fixture
def client(app, client_of):
    return client_of(create_dashboard(app, auth="loopback"))


@pytest.fixture
def serve():
    """Serves an ASGI app on a loopback port, and returns its address."""
    with ExitStack() as cleanup:

        def start(site):
            listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
            server = uvicorn.Server(uvicorn.Config(site, log_config=None, ws="none"))
            thread = threading.Thread(target=server.run, args=([listener],))
            address = f"http://127.0.0.1:{listener.getsockname()[1]}"
            thread.start()
            cleanup.callback(thread.join)
            cleanup.callback(setattr, server, "should_exit", True)
            return address

        yield start


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running in this thread, so it must not outlive the module."""
    expect.set_options(timeout=30_000)
    path = require("chromium")
    with sync_playwright() as driver, closing(driver.chromium.launch(executable_path=path, args=OFFLINE)) as browser:
        yield browser


@pytest.fixture
def open_page(browser, serve):
    """Opens a page, and fails the test on any script error or breach of the content security policy."""
    complaints = []
    with ExitStack() as cleanup:

        def open_at(address, **options):
            page = cleanup.enter_context(closing(browser.new_context(**options))).new_page()
            page.on("pageerror", complaints.append)
            page.on("console", lambda line: "Security Policy" in line.text and complaints.append(line.text))
            page.goto(address)
            return page

        yield open_at
    assert not complaints
