"""Real Redis servers on loopback ports: one alone, behind sentinels, or in a cluster; with or without TLS."""

import os
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support import free_port, require, wait_until

HOST = "127.0.0.1"
PROGRAM = os.environ.get("CRONKIT_TEST_REDIS_SERVER", "redis-server")


class Certificates:
    """A new certificate authority, and a certificate from it for the loopback address."""

    def __init__(self, folder):
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        self.ca, self.certificate, self.key = (str(folder / name) for name in ("ca.pem", "server.pem", "server.key"))
        ca_key = str(folder / "ca.key")
        self._make(self.ca, ca_key, "-subj", "/CN=Test CA", "-addext", "keyUsage=critical,keyCertSign")
        self._make(
            self.certificate,
            self.key,
            *("-subj", "/CN=localhost", "-CA", self.ca, "-CAkey", ca_key),
            *("-addext", f"subjectAltName=IP:{HOST},DNS:localhost", "-addext", "basicConstraints=CA:FALSE"),
        )

    @staticmethod
    def _make(certificate, key, *arguments):
        request = ["req", "-x509", "-days", "2", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        command = [require("openssl"), *request, "-out", certificate, "-keyout", key, *arguments]
        subprocess.run(command, check=True, capture_output=True)


class _Running:
    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()


class RedisServer(_Running):
    """Keeps nothing over a restart, unless given `"--appendonly", "yes"`."""

    def __init__(self, folder, *extra_args, tls=None, password=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.tls = tls
        self.password = password
        self.url = _url("rediss" if tls else "redis", [self], "/0")
        self._extra_args = [str(argument) for argument in extra_args]
        self._process = None

    def client(self, **options):
        tls = {"ssl": True, "ssl_ca_certs": self.tls.ca} if self.tls else {}
        defaults = {"password": self.password, "protocol": 2, "socket_timeout": 10, "retry": Retry(NoBackoff(), 0)}
        return redis.Redis(HOST, self.port, **defaults | tls | options)

    def call(self, *command):
        """The server's own reply, as text, with none of redis-py's parsing."""
        with self.client(decode_responses=True) as client:
            client.response_callbacks.clear()
            return client.execute_command(*command)

    def info(self, section):
        with self.client() as client:
            return client.info(section)

    def start(self):
        program = require(PROGRAM)
        with (self.folder / f"redis-{self.port}.log").open("ab") as log:
            self._process = subprocess.Popen([program, *self._arguments()], cwd=self.folder, stdout=log, stderr=log)
        wait_until(self._is_ready, 20)

    def stop(self):
        self._end(signal.SIGTERM)

    def kill(self):
        self._end(signal.SIGKILL)

    def restart(self):
        self.stop()
        self.start()

    @contextmanager
    def frozen(self):
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def _arguments(self):
        storage = ["--save", "", "--repl-diskless-sync-delay", "0"]
        primary_password = ["--masterauth", self.password] if self.password else []
        return [*self._network_arguments(), *storage, *primary_password, *self._extra_args]

    def _network_arguments(self):
        arguments = ["--bind", HOST, *(["--requirepass", self.password] if self.password else [])]
        if not self.tls:
            return [*arguments, "--port", str(self.port)]
        return [
            *arguments,
            *("--port", "0", "--tls-port", str(self.port), "--tls-ca-cert-file", self.tls.ca),
            *("--tls-cert-file", self.tls.certificate, "--tls-key-file", self.tls.key),
            *("--tls-auth-clients", "no", "--tls-replication", "yes", "--tls-cluster", "yes"),
        ]

    def _is_ready(self):
        assert self._process.poll() is None, (self.folder / f"redis-{self.port}.log").read_text()
        try:
            return self.call("PING")
        except redis.AuthenticationError:
            return True
        except redis.ConnectionError:
            return False

    def _end(self, how):
        if self._process:
            self._process.send_signal(how)
            self._process.wait()


def wait_for_replicas(primary, count):
    """Until they acknowledge writes, which is later than when they are listed."""
    with primary.client(single_connection_client=True) as client:

        def acknowledged():
            client.flushdb()  # The one write that needs no key, so any cluster node takes it.
            return client.wait(count, 100) >= count

        assert client.dbsize() == 0
        # A write from before a replica attached counts as acknowledged, though the replica may not follow yet.
        wait_until(lambda: client.info("replication")["connected_slaves"] >= count, 20)
        wait_until(acknowledged, 20)


class _Sentinel(RedisServer):
    def _arguments(self):
        return [str(self.folder / "sentinel.conf"), "--sentinel", *self._network_arguments()]


class RedisSentinel(_Running):
    """A primary, its replicas and three sentinels. Lower `down_after_ms` to have a dead primary replaced soon."""

    service = "main"

    def __init__(self, folder, *, replicas=1, tls=None, password=None, sentinel_password=None, down_after_ms=30_000):
        options = {"tls": tls, "password": password}
        first = RedisServer(Path(folder, "server0"), **options)
        self.servers = [first]
        for number in range(1, replicas + 1):
            self.servers.append(
                RedisServer(Path(folder, f"server{number}"), "--replicaof", HOST, first.port, **options)
            )
        self.sentinels = [
            _Sentinel(Path(folder, f"sentinel{n}"), tls=tls, password=sentinel_password) for n in range(3)
        ]
        settings = [
            f"monitor {self.service} {HOST} {first.port} 2",
            f"down-after-milliseconds {self.service} {down_after_ms}",
            f"failover-timeout {self.service} 5000",
            *([f"auth-pass {self.service} {password}"] if password else []),
        ]
        for sentinel in self.sentinels:
            (sentinel.folder / "sentinel.conf").write_text("".join(f"sentinel {line}\n" for line in settings))
        query = {"sentinel_password": sentinel_password} if sentinel_password else {}
        self.url = _url("redis+sentinel", self.sentinels, f"/{self.service}", like=first, **query)

    @property
    def primary(self):
        port = self._primary_port(self.sentinels[0])
        return next(server for server in self.servers if server.port == port)

    @property
    def replicas(self):
        primary = self.primary
        return [server for server in self.servers if server is not primary]

    def client(self, **options):
        return self.primary.client(**options)

    def start(self):
        for server in self.servers:
            server.start()
        wait_for_replicas(self.servers[0], len(self.servers) - 1)
        for sentinel in self.sentinels:
            sentinel.start()
        wait_until(lambda: all(map(self._sees_every_replica, self.sentinels)), 30)

    def kill(self):
        for server in self.sentinels + self.servers:
            server.kill()

    def failover(self):
        """Promote a replica, and return it. The old primary goes on taking writes for some seconds."""
        old = self.primary.port
        wait_until(self._begin_failover, 30)
        wait_until(lambda: all(self._primary_port(sentinel) != old for sentinel in self.sentinels), 30)
        return self.primary

    def wait_for_quorum(self):
        """Until the sentinels know each other, and so can replace a dead primary unasked."""
        wait_until(lambda: all(len(s.call("SENTINEL", "SENTINELS", self.service)) == 2 for s in self.sentinels), 30)

    def _begin_failover(self):
        try:
            return self.sentinels[0].call("SENTINEL", "FAILOVER", self.service)
        except redis.ResponseError:  # No replica is fit yet.
            return False

    def _primary_port(self, sentinel):
        return int(sentinel.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self.service)[1])

    def _sees_every_replica(self, sentinel):
        replicas = sentinel.call("SENTINEL", "REPLICAS", self.service)
        return sum("ok" in fields and "slave" in fields for fields in replicas) == len(self.servers) - 1


class RedisCluster(_Running):
    """Three primaries that share the slots."""

    def __init__(self, folder, *extra_args, tls=None, password=None):
        self._folder = Path(folder)
        self._extra_args = extra_args
        self._options = {"tls": tls, "password": password}
        self.nodes = []
        self.primaries = [self._new_node() for _ in range(3)]
        self.url = _url("redis+cluster", self.primaries, "")

    def start(self):
        for number, node in enumerate(self.primaries):
            node.start()
            node.call("CLUSTER", "ADDSLOTS", *range(16384 * number // 3, 16384 * (number + 1) // 3))
            node.call("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
            for other in self.primaries[:number]:
                node.call("CLUSTER", "MEET", HOST, other.port)
        wait_until(lambda: all("cluster_state:ok" in node.call("CLUSTER", "INFO") for node in self.nodes), 30)

    def kill(self):
        for node in self.nodes:
            node.kill()

    def owner(self, key):
        slot = self.nodes[0].call("CLUSTER", "KEYSLOT", key)
        port = next(
            owner[1] for first, last, owner, *_ in self.nodes[0].call("CLUSTER", "SLOTS") if first <= slot <= last
        )
        return next(node for node in self.nodes if node.port == port)

    def add_replica(self, primary):
        replica = self._new_node()
        replica.start()
        for node in self.primaries:
            replica.call("CLUSTER", "MEET", HOST, node.port)
        primary_id, replica_id = primary.call("CLUSTER", "MYID"), replica.call("CLUSTER", "MYID")
        wait_until(lambda: "cluster_state:ok" in replica.call("CLUSTER", "INFO"), 30)
        replica.call("CLUSTER", "REPLICATE", primary_id)
        wait_for_replicas(primary, 1)
        wait_until(lambda: all(replica_id in str(node.call("CLUSTER", "SLOTS")) for node in self.nodes), 30)
        return replica

    def _new_node(self):
        cluster = ["--cluster-enabled", "yes", "--cluster-node-timeout", "2000", *self._extra_args]
        while True:
            node = RedisServer(self._folder / f"node{len(self.nodes)}", *cluster, **self._options)
            bus_port = node.port + 10_000  # Redis 6.2 cannot move it, so keep it clear of what `free_port` gives out.
            if bus_port >= 22_000 and _is_free(bus_port):
                self.nodes.append(node)
                return node


def _is_free(port):
    with socket.socket() as probe:
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True


def _url(scheme, servers, path, like=None, **query):
    like = like or servers[0]
    if like.tls:
        query |= {"ssl_ca_certs": like.tls.ca} if scheme == "rediss" else {"ssl": "true", "ssl_ca_certs": like.tls.ca}
    credentials = f":{like.password}@" if like.password else ""
    hosts = ",".join(f"{HOST}:{server.port}" for server in servers)
    return f"{scheme}://{credentials}{hosts}{path}" + (f"?{urlencode(query, safe='/')}" if query else "")
