"""The contract suite, on every kind of Redis set-up."""

import re
import tempfile
from functools import partial
from pathlib import Path

import msgspec
import pytest

from cronkit import stores
from cronkit.stores.suite import FaultSuite, StoreSuite
from cronkit.stores.suite.base import insert, row
from tests.support import free_port
from tests.support.proxy import Proxy
from tests.support.redis import Certificates, RedisCluster, RedisSentinel, RedisServer

ROWS = "cronkit:{suite}:rows"


def documented_acl():
    page = (Path(__file__).parents[2] / "docs" / "redis.md").read_text()
    return re.search(r"ACL SETUSER[^`]*", page)[0].replace("PASSWORD", "hunter2").split()


class OnOneServer(StoreSuite):
    @pytest.fixture
    def url(self, server):
        return server.url

    @pytest.fixture
    def open_store(self, server, url):
        server.call("FLUSHALL")
        return partial(stores.open_store, url)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def tls_server(tmp_path_factory, certificates):
    with RedisServer(tmp_path_factory.mktemp("redis"), tls=certificates, password="hunter2") as server:
        yield server


@pytest.fixture(scope="module")
def socket_server():
    # pytest's folders can be longer than a socket's path may be.
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder, "--unixsocket", f"{folder}/socket") as server:
        yield server


@pytest.fixture(scope="module")
def sentinel(tmp_path_factory):
    with RedisSentinel(tmp_path_factory.mktemp("redis"), password="hunter2", sentinel_password="other") as sentinel:
        yield sentinel


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with RedisCluster(tmp_path_factory.mktemp("redis"), password="hunter2") as cluster:
        yield cluster


class TestPlain(OnOneServer, FaultSuite):
    @pytest.fixture
    def set_format(self, server):
        return partial(server.call, "HSET", ROWS, "\0format")

    @pytest.fixture
    def damage(self, server):
        def damage(key, body):
            with server.client() as client:
                value = client.hget(ROWS, key)
                labels, _ = msgspec.msgpack.decode(value[8:])
                client.hset(ROWS, key, value[:8] + msgspec.msgpack.encode((labels, body)))

        return damage

    @pytest.fixture
    def lose_data(self, server):
        return partial(server.call, "FLUSHALL")

    @pytest.fixture(params=["refused", "silent"])
    def unusable_store(self, request, server):
        with Proxy(server.port) as proxy:
            proxy.blackhole()
            port = proxy.port if request.param == "silent" else free_port()
            yield stores.open_store(f"redis://:hunter2@127.0.0.1:{port}", "suite")


class TestDocumentedAcl(OnOneServer):
    @pytest.fixture
    def url(self, server):
        server.call(*documented_acl())
        return f"redis://cronkit:hunter2@127.0.0.1:{server.port}/3"

    def test_it_is_enough_for_repairs_and_warnings_are_silent(self, server, store):
        insert(store, row("a", due=1), row("b", due=2))
        with server.client(db=3) as client:
            assert client.delete("cronkit:{suite}:index")
            assert len(store.scan("due").rows) == 2
            client.hdel(ROWS, "a")
        assert len(store.scan("due").rows) == store.tally("")["due"].count == 1
        assert store.warnings() == []


class TestTls(OnOneServer):
    @pytest.fixture
    def server(self, tls_server):
        return tls_server


class TestUnixSocket(OnOneServer):
    @pytest.fixture
    def server(self, socket_server):
        return socket_server

    @pytest.fixture
    def url(self, server):
        return f"unix://{server.folder}/socket?db=1"


class TestSentinel(StoreSuite):
    @pytest.fixture
    def open_store(self, sentinel):
        sentinel.primary.call("FLUSHALL")
        return partial(stores.open_store, sentinel.url)


class TestCluster(StoreSuite):
    @pytest.fixture
    def open_store(self, cluster):
        for node in cluster.nodes:
            node.call("FLUSHALL")
        return partial(stores.open_store, cluster.url)

    def test_one_seed_reaches_namespaces_on_every_node(self, cluster):
        for node in cluster.nodes:
            node.call(*documented_acl(), "+cluster|slots")
        url = f"redis+cluster://cronkit:hunter2@127.0.0.1:{cluster.nodes[0].port}"
        owners = set()
        for namespace in "abc":
            store, new = stores.open_store(url, namespace), row("x{y}")
            assert store.swap([stores.Write(new.key, None, new, [b"entry"])])[1] == {}
            assert store.history([new.key]) == [[b"entry"]]
            store.close()
            owners.add(cluster.owner(f"{{{namespace}}}"))
        assert len(owners) == 3
