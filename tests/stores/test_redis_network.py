"""Connections that are refused, cut or never answered."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import count
from threading import Event

import pytest

from cronkit.errors import StoreUnavailable
from cronkit.stores import Write, open_store
from cronkit.stores.redis.pool import MOST_IDLE
from cronkit.stores.suite.base import assert_unavailable, get, insert, row
from tests.support import free_port, wait_until
from tests.support.proxy import Proxy
from tests.support.redis import Certificates, RedisServer


@pytest.fixture
def proxy(redis_server):
    with Proxy(redis_server.port) as proxy:
        yield proxy


@pytest.fixture
def store(proxy):
    with closing(open_store(proxy.url, "app")) as store:
        yield store


def failure_of(url):
    with closing(open_store(url, "app")) as store:
        return assert_unavailable(lambda: insert(store, row("a")))


@pytest.mark.parametrize("applied", [False, True])
def test_a_swap_cut_at_each_command_is_applied_once_or_not_at_all(redis_server, proxy, applied):
    for number in count(1):
        redis_server.call("SCRIPT", "FLUSH")
        with closing(open_store(proxy.url, f"cut{number}")) as store:
            proxy.commands.clear()
            proxy.drop_at(number, applied=applied)
            try:
                store.swap([Write("a", None, row("a", due=1), [b"entry"])])
                break
            except StoreUnavailable:
                assert proxy.dropped.is_set() and len(proxy.commands) == number
            done = "EVAL" in (proxy.commands if applied else proxy.commands[:-1])
            assert (store.read([])[0].revision, len(store.scan("due").rows)) == (done, done)
            assert store.history(["a"]) == [[b"entry"] * done]
    assert proxy.commands == ["EVALSHA", "EVAL", "ROLE"]


def test_calls_reconnect_after_a_restart_but_a_listener_is_told(redis_server):
    with closing(open_store(redis_server.url, "app")) as store:
        cursor, _ = store.listen(None, 0)
        insert(store, row("a"))
        redis_server.restart()
        insert(store, row("a"))
        assert "lost" in assert_unavailable(lambda: store.listen(cursor, 1))
        assert store.listen(cursor, 1)[1] is None


def test_work_resumes_after_a_cut(store, proxy):
    kept = row("a")
    insert(store, kept)
    proxy.cut()
    assert "refused" in assert_unavailable(lambda: get(store, "a"))
    proxy.heal()
    proxy.delay(0.05)
    assert get(store, "a") == kept


def test_an_address_that_moves_on_from_a_demoted_primary_is_followed(store, proxy, redis_server, tmp_path):
    insert(store, row("a"))
    with RedisServer(tmp_path) as promoted:
        redis_server.call("REPLICAOF", "127.0.0.1", free_port())
        proxy.target_port = promoted.port
        insert(store, row("b"))
        assert promoted.call("HEXISTS", "cronkit:{app}:rows", "b")


def test_every_kind_of_silence_fails_in_time(store, proxy, monkeypatch):
    cursor, _ = store.listen(None, 0)
    insert(store, row("a"))
    proxy.blackhole()
    resolve, test_over = socket.getaddrinfo, Event()

    def resolve_slowly(host, *arguments):
        if host == "slow.invalid":
            test_over.wait()
            raise socket.gaierror
        return resolve(host, *arguments)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_slowly)
    hosts = f"127.0.0.1:{proxy.port},slow.invalid,127.0.0.1:{free_port()}"
    urls = ["redis://slow.invalid", f"redis+sentinel://:hunter2@{hosts}/main", f"redis+cluster://:hunter2@{hosts}"]
    calls = [partial(failure_of, url) for url in urls]
    calls += [partial(assert_unavailable, call) for call in (lambda: get(store, "a"), lambda: store.listen(cursor, 60))]
    try:
        with ThreadPoolExecutor(len(calls)) as threads:
            assert all("Timeout" in message for message in threads.map(lambda call: call(), calls))
    finally:
        test_over.set()


def test_many_threads_never_run_out_of_connections(redis_server):
    with closing(open_store(redis_server.url, "app")) as store, ThreadPoolExecutor(150) as threads:
        cursor, _ = store.listen(None, 0)
        listeners = [threads.submit(store.listen, cursor, 30) for _ in range(120)]
        wait_until(lambda: redis_server.info("clients")["blocked_clients"] == len(listeners))
        insert(store, row("a"), notice=b"wake")
        assert all(listener.result()[1] == [b"wake"] for listener in listeners)
        wait_until(lambda: redis_server.info("clients")["connected_clients"] <= MOST_IDLE + 10)
    wait_until(lambda: redis_server.info("clients")["connected_clients"] == 1)


def test_the_cause_of_a_refusal_is_named(tmp_path):
    ours, theirs = Certificates(tmp_path / "ours"), Certificates(tmp_path / "theirs")
    with RedisServer(tmp_path, tls=ours, password="hunter2") as server:
        assert "certificate is not trusted" in failure_of(server.url.replace(ours.ca, theirs.ca))
        assert "No such file" in failure_of(server.url.replace(ours.ca, f"{tmp_path}/absent.pem"))
        assert "password is wrong" in failure_of(server.url.replace("hunter2", "hunter22"))
        assert "password is wrong" in failure_of(server.url.replace(":hunter2@", ""))
        assert "DB index" in failure_of(server.url.replace("/0?", "/99?"))
        assert "cluster support disabled" in failure_of(server.url.replace("rediss", "redis+cluster") + "&ssl=true")
    assert "No such file" in failure_of(f"unix://{tmp_path}/absent")


def test_a_client_certificate(tmp_path):
    tls = Certificates(tmp_path)
    with RedisServer(tmp_path, tls=tls) as server:
        server.call("CONFIG", "SET", "tls-auth-clients", "yes")
        failure_of(server.url)
        with closing(open_store(f"{server.url}&ssl_certfile={tls.certificate}&ssl_keyfile={tls.key}", "app")) as store:
            insert(store, row("a"))
