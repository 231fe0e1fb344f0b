import re
import sys
from collections import Counter

import psutil
import pytest

from cronkit import App
from tests.examples.web import ask
from tests.support import free_port, wait_until


def ticks(server):
    return re.findall(r"tick (\d\d:\d\d:\d\d) in process", server.log)


def wait_for_ticks(server, more):
    wanted = len(ticks(server)) + more
    wait_until(lambda: len(ticks(server)) >= wanted, 30)


def wait_for_runners(store, count):
    wait_until(lambda: store.store.read([])[0].created and len(store.status().runners) == count, 60)


def assert_clean_end(server, store):
    workers = [psutil.Process(runner.pid) for runner in store.status().runners]
    assert server.stop() == 0
    assert not [worker for worker in workers if worker.is_running()]
    assert store.status().runners == []
    assert "Traceback" not in server.log
    assert max(Counter(ticks(server)).values()) == 1
    assert {entry.status for entry in store.history("heartbeat") if entry.attempt} == {"ok"}


@pytest.mark.parametrize("module", ["main", "with_lifespan"])
def test_fastapi_under_uvicorn(example, redis_server, module):
    port, store = free_port(), App(redis_server.url)
    redis_server.kill()
    options = ["--workers", "4", "--port", str(port), "--timeout-worker-healthcheck", "60"]
    server = example("fastapi_app", redis_server.url).spawn(
        [sys.executable, "-m", "uvicorn", f"{module}:api", *options]
    )
    wait_until(lambda: server.log.count("Nothing starts until the store is back") == 4, 60)
    assert wait_until(lambda: ask(port))[0] == 200
    assert ticks(server) == []

    redis_server.start()
    wait_for_runners(store, 4)
    wait_for_ticks(server, 3)
    assert_clean_end(server, store)
    assert server.log.count("Application shutdown complete") == 4


def test_flask_under_gunicorn_with_preload(example, redis_server):
    port, store = free_port(), App(redis_server.url)
    server = example("flask_app", redis_server.url).spawn(
        [sys.executable, "-m", "gunicorn", "--preload", "-w", "3", "-b", f"127.0.0.1:{port}", "web:site"]
    )
    wait_for_runners(store, 3)
    wait_for_ticks(server, 2)
    server.wait_for_log("cache warmed")
    assert server.process.pid not in {runner.pid for runner in store.status().runners}
    holders = Counter(
        connection.laddr.port
        for process in server.family()
        for connection in process.net_connections()
        if connection.raddr and connection.raddr.port == redis_server.port
    )
    assert len(holders) >= 3
    assert set(holders.values()) == {1}

    with redis_server.frozen():
        server.wait_for_log("Nothing starts until the store is back")
        assert [ask(port)[0] for _ in range(10)] == [200] * 10
    wait_for_ticks(server, 2)
    wait_for_runners(store, 3)
    assert_clean_end(server, store)
    assert server.log.count("cache warmed") == 1
