"""Replicas that are promoted, die or stall."""

from contextlib import ExitStack, closing, suppress
from itertools import count

import pytest

from cronkit.errors import StoreUnavailable
from cronkit.stores import Write, open_store
from cronkit.stores.redis import primary
from cronkit.stores.redis.sentinel import Sentinels
from cronkit.stores.suite.base import assert_unavailable, get, insert, row
from tests.support import wait_until
from tests.support.redis import HOST, Certificates, RedisCluster, RedisSentinel, RedisServer, wait_for_replicas

ROWS = "cronkit:{app}:rows"
numbers = count()


@pytest.fixture
def connect():
    with ExitStack() as stack:
        yield lambda url: stack.enter_context(closing(open_store(url, "app")))


@pytest.fixture
def short_waits(monkeypatch):
    monkeypatch.setattr(primary, "REPLICA_WAIT", 0.2)
    monkeypatch.setattr(Sentinels, "grace_seconds", 0.3)


@pytest.fixture
def no_rechecks(monkeypatch):
    """So that a store is sure to go on using a primary that was replaced."""
    monkeypatch.setattr(primary, "RECHECK", 600)


def try_to_write(store):
    new = row(f"key{next(numbers)}")
    with suppress(StoreUnavailable):
        insert(store, new)
        return new


def test_a_primary_replaced_by_sentinels_grants_no_lock(tmp_path, connect, no_rechecks):
    tls = Certificates(tmp_path / "ours")
    with RedisSentinel(tmp_path, replicas=2, tls=tls, password="hunter2", sentinel_password="hunter22") as sentinel:
        store = connect(sentinel.url)
        kept = wait_until(lambda: try_to_write(store))
        cursor, _ = store.listen(None, 0)
        sentinel.failover()
        winner, rival = row("lock"), connect(sentinel.url)
        wait_until(lambda: try_to_write(rival), 30)
        insert(rival, winner)

        with suppress(StoreUnavailable):
            assert store.swap([Write("lock", None, row("lock"))])[1] == {"lock": winner}
        assert store.read([kept.key, "lock"])[1] == [kept, winner]
        assert_unavailable(lambda: store.listen(cursor, 1))

        for right, wrong, cause in [
            (tls.ca, Certificates(tmp_path / "theirs").ca, "certificate is not trusted"),
            ("hunter22", "hunter222", "password is wrong"),
            ("/main", "/other", "No such master"),
        ]:
            assert cause in assert_unavailable(connect(sentinel.url.replace(right, wrong)).warnings)


def test_no_acknowledged_write_is_lost_when_the_primary_dies(tmp_path, connect):
    with RedisSentinel(tmp_path, down_after_ms=1000) as sentinel:
        store, old = connect(sentinel.url), sentinel.primary
        written = [wait_until(lambda: try_to_write(store)) for _ in range(20)]
        sentinel.wait_for_quorum()
        old.kill()
        written.append(wait_until(lambda: try_to_write(store), 60))
        assert store.read([new.key for new in written])[1] == written


def test_a_current_primary_outlives_its_replica_but_not_the_sentinels_too(tmp_path, connect, short_waits, caplog):
    with RedisSentinel(tmp_path) as sentinel:
        store, (replica,) = connect(sentinel.url), sentinel.replicas
        wait_until(lambda: try_to_write(store))
        replica.call("CLIENT", "PAUSE", 60_000, "WRITE")
        assert "0 of 1 replicas" in assert_unavailable(lambda: insert(store, row("stalled")))
        wait_until(lambda: try_to_write(store))
        assert "going on without a replica" in caplog.text

        replica.kill()
        sentinel.sentinels[0].kill()
        newcomer = connect(sentinel.url)
        wait_until(lambda: try_to_write(newcomer))

        sentinel.sentinels[1].kill()
        assert "cannot confirm" in assert_unavailable(lambda: insert(newcomer, row("lock")))
        # Reading its own write back would make the caller believe that it holds the lock.
        assert_unavailable(lambda: get(newcomer, "lock"))


def test_replicas_confirm_writes_while_the_sentinels_are_away(tmp_path, connect, monkeypatch):
    monkeypatch.setattr(primary, "RECHECK", 0)
    with RedisSentinel(tmp_path) as sentinel:
        store = connect(sentinel.url)
        wait_until(lambda: try_to_write(store))
        for away in sentinel.sentinels:
            away.kill()
        insert(store, row("a"))


def test_a_cluster_confirms_writes_and_is_followed_through_a_failover(tmp_path, connect, short_waits, no_rechecks):
    with RedisCluster(tmp_path, tls=Certificates(tmp_path), password="hunter2") as cluster:
        old = cluster.owner(ROWS)
        replica = cluster.add_replica(old)
        store, reader = connect(cluster.url), connect(cluster.url)
        kept = wait_until(lambda: try_to_write(store))
        assert get(reader, kept.key) == kept
        replica.call("CLIENT", "PAUSE", 60_000, "WRITE")
        assert "0 of 1 replicas" in assert_unavailable(lambda: insert(store, row("stalled")))
        replica.call("CLIENT", "UNPAUSE")
        wait_until(lambda: try_to_write(store))

        winner, rival = row("lock"), connect(cluster.url)
        with old.frozen():
            replica.call("CLUSTER", "FAILOVER", "TAKEOVER")
            wait_until(lambda: try_to_write(rival), 30)
            insert(rival, winner)
        with suppress(StoreUnavailable):
            assert store.swap([Write("lock", None, row("lock"))])[1] == {"lock": winner}
        wait_until(lambda: old.call("ROLE")[0] == "slave")
        assert reader.read([kept.key, "lock"])[1] == [kept, winner]

        old.kill()
        wait_until(lambda: try_to_write(store))
        elsewhere = next(node for node in cluster.primaries if node is not old)
        assert "redis+cluster://" in assert_unavailable(connect(elsewhere.url).warnings)


@pytest.mark.parametrize("may_ask_role", [True, False])
def test_one_address_waits_for_a_replica_and_then_does_without(tmp_path, connect, monkeypatch, may_ask_role):
    monkeypatch.setattr(primary, "RECHECK", 0)
    monkeypatch.setattr(primary.FixedPrimary, "grace_seconds", 0.1)
    with RedisServer(tmp_path / "primary") as server, RedisServer(tmp_path / "replica") as replica:
        if not may_ask_role:
            server.call("ACL", "SETUSER", "default", "-role")
        store = connect(server.url)
        insert(store, row("alone"))
        insert(store, row("still alone"))
        server.call("FLUSHALL")
        replica.call("REPLICAOF", HOST, server.port)
        wait_for_replicas(server, 1)
        insert(store, row("confirmed"))
        assert replica.call("HEXISTS", ROWS, "confirmed")

        monkeypatch.setattr(primary, "REPLICA_WAIT", 0.1)
        replica.call("REPLICAOF", "NO", "ONE")
        assert "0 of 1 replicas" in assert_unavailable(lambda: insert(store, row("lock")))
        wait_until(lambda: try_to_write(store))
