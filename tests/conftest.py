import os

import pytest


def pytest_configure(config):
    # Linux shares the processors between sessions, and every cronkit worker is a session. In a single one, all the
    # tests and their servers would together get no more than one busy worker does, and stall for seconds.
    if hasattr(config, "workerinput"):
        os.setsid()


@pytest.fixture(autouse=True)
def no_ambient_settings(monkeypatch):
    """A developer's own CRONKIT_URL must never receive a test's writes."""
    for name in list(os.environ):
        if name.startswith("CRONKIT_") and not name.startswith("CRONKIT_TEST_"):
            monkeypatch.delenv(name)


@pytest.fixture
def redis_server(tmp_path_factory):
    from tests.support.redis import RedisServer

    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/cronkit.db"


@pytest.fixture(scope="session")
def postgresql_server():
    from tests.support.databases import PostgresqlServer

    with PostgresqlServer() as server:
        yield server


@pytest.fixture(scope="session")
def mysql_server():
    from tests.support.databases import MariadbServer

    with MariadbServer() as server:
        yield server


@pytest.fixture
def postgresql_url(postgresql_server):
    return postgresql_server.new_database()


@pytest.fixture
def mysql_url(mysql_server):
    return mysql_server.new_database()


@pytest.fixture(params=["redis", "sqlite"])
def store_url(request):
    if request.param == "redis":
        return request.getfixturevalue("redis_server").url
    return request.getfixturevalue("sqlite_url")


@pytest.fixture
def receiver(monkeypatch):
    from tests.support.receiver import Receiver

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Receiver() as receiver:
        yield receiver
