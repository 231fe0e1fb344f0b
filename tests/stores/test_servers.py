"""PostgreSQL and MariaDB."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial

import pytest

from cronkit import stores
from cronkit.errors import StoreUnavailable
from cronkit.stores import Tally, Write
from cronkit.stores.sql import deadline
from cronkit.stores.sql.schema import TABLES
from cronkit.stores.suite import FaultSuite, StoreSuite
from cronkit.stores.suite.base import assert_unavailable, every_call, get, insert, replace, row
from tests.stores.relay import Relay
from tests.support import wait_until


def on(database):
    """Keeps a database's tests on one xdist worker, so that its server starts once."""
    return pytest.mark.xdist_group(database)


@pytest.fixture(scope="module", params=[pytest.param(name, marks=on(name)) for name in ("postgresql", "mysql")])
def server(request):
    return request.getfixturevalue(f"{request.param}_server")


@pytest.fixture
def url(server):
    return server.new_database()


@pytest.fixture
def sql(server, url):
    return partial(server.execute, url=url)


@pytest.fixture
def client():
    with ExitStack() as stack:
        yield lambda url, namespace="suite": stack.enter_context(closing(stores.open_store(url, namespace)))


@pytest.fixture
def store(client, url):
    return client(url)


@pytest.fixture
def relay(server, url):
    with Relay(url, server.port) as relay:
        yield relay


class TestContract(StoreSuite):
    @pytest.fixture(scope="class")
    @classmethod
    def shared_url(cls, server):
        url = server.new_database()
        with closing(stores.open_store(url, "suite")) as store:
            insert(store, row("a"))
        return url

    @pytest.fixture
    def open_store(self, server, shared_url):
        # Emptying tables is far quicker than creating them. The tests below start without any.
        with closing(server.connect(shared_url)) as connection, connection.cursor() as cursor:
            for table in TABLES:
                cursor.execute(f"DELETE FROM {table.name}")
        return partial(stores.open_store, shared_url)


class TestFaults(FaultSuite):
    @pytest.fixture
    def open_store(self, url):
        return partial(stores.open_store, url)

    @pytest.fixture
    def set_format(self, sql):
        return partial(sql, "UPDATE cronkit_namespaces SET format = %s")

    @pytest.fixture
    def damage(self, sql):
        return lambda key, body: sql("UPDATE cronkit_rows SET body = %s, labels = '['", body)

    @pytest.fixture
    def lose_data(self, sql):
        return partial(sql, f"DROP TABLE {', '.join(table.name for table in TABLES)}")

    @pytest.fixture
    def unusable_store(self, relay):
        """Some calls find a pooled connection that has gone silent, and the rest a server that never greets them."""
        with closing(stores.open_store(relay.url, "suite")) as store:
            insert(store, row("a"))
            store.listen(None, 0)
            relay.rule = lambda *_: "stall"
            yield store


def test_reads_create_no_table(store, sql, url):
    read, _swap, *other_reads = every_call(store)
    for call in [read, *other_reads]:
        call()
    assert store.listen(store.listen(None, 0)[0], 0)[1] == []
    own_tables = "SELECT 1 FROM information_schema.tables WHERE table_schema IN ('public', %s)"
    assert sql(own_tables, url.rpartition("/")[2]) == []


def test_clients_create_the_tables_at_the_same_moment(client, url):
    clients = [client(url) for _ in range(6)]
    barrier = threading.Barrier(len(clients))

    def first_write(n):
        clients[n].read([])
        barrier.wait()
        # A refusal rolls back the namespace's new row, which can deadlock those that wait for it.
        clients[n].swap([Write("absent", row("absent"), None)])
        insert(clients[n], row(f"{n}", due=1))

    with ThreadPoolExecutor(len(clients)) as threads:
        list(threads.map(first_write, range(len(clients))))
    assert clients[0].tally("") == {"due": Tally(len(clients), 1)}


def test_a_crash_loses_nothing_and_only_listeners_notice(server, store, client, url):
    kept = row("a")
    insert(store, kept)
    cursor, _ = store.listen(None, 0)
    server.stop()
    try:
        assert_unavailable(lambda: client(url).read([]))
    finally:
        server.start()
    replace(store, kept, None)
    assert_unavailable(lambda: store.listen(cursor, 0))
    cursor, notices = store.listen(cursor, 0)
    assert notices is None
    assert store.listen(cursor, 0)[1] == []


def test_clients_that_stall_in_a_transaction_do_not_keep_the_others_out(server, url, client):
    large = row("large", bytes(3_000_000))
    stalls = {
        "idle": (Write("a", None, row("a")), lambda data, to_server: b"COMMIT" in data.replace(b"COMMITTED", b"")),
        "sending": (
            Write("a", None, row("a", bytes(300_000))),
            lambda data, to_server: to_server and data[:99] == b"0" * 99,
        ),
        "receiving": (Write("large", None, None), lambda data, to_server: not to_server and len(data) > 5_000),
    }

    def stall(namespace):
        write, when = stalls[namespace]
        other = client(url, namespace)
        stalled = threading.Event()

        def rule(data, to_server):
            if when(data, to_server):
                stalled.set()
                return "stall"

        def gets_through():
            with suppress(StoreUnavailable):
                return other.swap([Write("a", None, row("a"))])[1] == {}

        with ThreadPoolExecutor() as thread, Relay(url, server.port) as relay:
            relay.rule = rule
            # The relay keeps the server's end open after the client gives up.
            swapping = thread.submit(client(relay.url, namespace).swap, [write])
            assert stalled.wait(10), namespace
            wait_until(gets_through, 10)
        assert isinstance(swapping.exception(), StoreUnavailable)

    insert(client(url, "receiving"), large)
    with ThreadPoolExecutor() as threads:
        list(threads.map(stall, stalls))


def test_a_swap_whose_answer_is_lost_is_not_sent_again(store, client, relay):
    commits = []

    def lose_the_answer(data, to_server):
        if to_server and data.rstrip(b"\0").endswith(b"COMMIT"):
            commits.append(data)
        elif commits:
            relay.rule = lambda *_: None
            return "drop"

    insert(store, row("first"))
    relay.rule = lose_the_answer
    new = row("a")
    assert_unavailable(lambda: client(relay.url).swap([Write("a", None, new)]))
    assert get(store, "a") == new


def test_a_pooled_connection_that_went_silent_is_replaced(client, relay, monkeypatch):
    def stall_one_connection(*_):
        relay.rule = lambda *_: None
        return "stall"

    store = client(relay.url)
    insert(store, row("a"))
    monkeypatch.setattr("cronkit.stores.sql.server._STALE_SECONDS", 0.2)
    relay.rule = stall_one_connection
    insert(store, row("b"))


def test_a_name_lookup_that_hangs_does_not_hang_the_call(client, url, monkeypatch):
    finished = threading.Event()

    def hang(*_, **__):
        finished.wait(10)
        raise ValueError("given up")

    monkeypatch.setattr("socket.getaddrinfo", hang)
    with deadline.limit(0.1):
        assert "did not answer" in assert_unavailable(lambda: client(url.replace("127.0.0.1", "localhost")).read([]))
    finished.set()


def test_more_threads_than_connections(store):
    insert(store, row("first"))
    with ThreadPoolExecutor(20) as threads:
        list(threads.map(lambda n: insert(store, row(f"{n}", due=1)), range(20)))
    assert store.tally("") == {"due": Tally(20, 1)}


def test_a_wrong_password_or_database_is_unavailable(client, url):
    assert "cronkit" in assert_unavailable(lambda: client(url.replace("hunter2", "hunter2%40")).read([]))
    assert "_absent" in assert_unavailable(lambda: client(f"{url}_absent").read([]))


@on("postgresql")
def test_a_read_only_postgresql_fails_writes_until_it_is_writable(postgresql_server, postgresql_url, client):
    store = client(postgresql_url)
    insert(store, row("a"))
    store.close()
    alter = f"ALTER DATABASE {postgresql_url.rpartition('/')[2]} SET default_transaction_read_only = "
    postgresql_server.execute(alter + "on")
    assert get(store, "a")
    postgresql_server.execute(alter + "off")
    assert "read-only" in assert_unavailable(lambda: insert(store, row("b")))
    insert(store, row("b"))


def test_settings_that_risk_acknowledged_writes_are_reported(server, store):
    setting, risky, safe = {
        "postgresql": ("fsync", "off", "on"),
        "mysql": ("innodb_flush_log_at_trx_commit", 2, 1),
    }[server.scheme]

    def configure(value):
        if server.scheme == "mysql":
            server.execute(f"SET GLOBAL {setting} = {value}")
        else:
            server.execute(f"ALTER SYSTEM SET {setting} = {value}")
            server.execute("SELECT pg_reload_conf()")

    assert store.warnings() == []
    configure(risky)
    try:
        assert setting in wait_until(store.warnings)[0]
    finally:
        configure(safe)


@on("mysql")
def test_moving_one_row_does_not_read_the_whole_index(mysql_server, mysql_url, client):
    def rows_read():
        return sum(int(count) for _, count in mysql_server.execute("SHOW GLOBAL STATUS LIKE 'Handler_read%'"))

    store = client(mysql_url)
    rows = [stores.Row(str(number), b"version1", b"", (("due", number),)) for number in range(500)]
    store.swap([Write(one.key, None, one) for one in rows])
    before = rows_read()
    assert not store.swap([Write("0", rows[0], stores.Row("0", b"version2", b"", (("due", 900),)))])[1]
    assert rows_read() - before < 100
    assert store.tally("due") == {"due": Tally(500, 1)}
