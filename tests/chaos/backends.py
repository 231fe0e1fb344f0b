"""The stores that the rig runs on. Each starts servers of its own."""

import shutil
import sqlite3
from contextlib import closing, contextmanager

from tests.support.databases import MariadbServer, PostgresqlServer
from tests.support.redis import RedisSentinel, RedisServer


class Backend:
    def __init__(self, url, server=None, ports=(), size=None):
        self.url, self.server, self.ports = url, server, ports
        self.size = size
        """Gives the bytes in use."""

    def url_through(self, routes):
        url = self.url
        for port in self.ports:
            url = url.replace(f"127.0.0.1:{port}", f"127.0.0.1:{routes[port]}")
        return url


class DurableRedis(RedisServer):
    """Its append-only file survives a kill, and an earlier copy of that file is a stale snapshot."""

    def __init__(self, folder):
        self._data, self._copy = folder / "data", folder / "snapshot"
        self._data.mkdir(parents=True)
        # With "everysec", a slow disk would make Redis put off writes that it has acknowledged.
        durable = ["--appendonly", "yes", "--appendfsync", "no", "--auto-aof-rewrite-percentage", "0"]
        super().__init__(folder, "--dir", self._data, *durable)

    def take_snapshot(self):
        shutil.copytree(self._data, self._copy)

    def revert_to_snapshot(self):
        shutil.rmtree(self._data)
        self._copy.rename(self._data)

    def wipe(self):
        shutil.rmtree(self._data)
        self._data.mkdir()


@contextmanager
def redis(folder):
    with DurableRedis(folder / "redis") as server:
        yield Backend(server.url, server, [server.port], lambda: server.info("memory")["used_memory_dataset"])


@contextmanager
def sentinel(folder):
    with RedisSentinel(folder / "redis", down_after_ms=1000) as group:
        group.wait_for_quorum()
        yield Backend(group.url, group, [server.port for server in group.servers + group.sentinels])


@contextmanager
def sqlite(folder):
    def size():
        with closing(sqlite3.connect(path)) as connection:
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            return connection.execute(query).fetchone()[0]

    path = folder / "cronkit.db"
    yield Backend(f"sqlite:///{path}", size=size)


@contextmanager
def _database(server, size_query):
    with server:
        url = server.new_database()
        yield Backend(url, server, [server.port], lambda: int(server.execute(size_query, url=url)[0][0]))


def postgresql(_):
    return _database(PostgresqlServer(), "SELECT pg_database_size(current_database())")


def mysql(_):
    query = "SELECT SUM(data_length + index_length) FROM information_schema.tables WHERE table_schema = DATABASE()"
    return _database(MariadbServer(), query)


BACKENDS = {one.__name__: one for one in (redis, sentinel, sqlite, postgresql, mysql)}
