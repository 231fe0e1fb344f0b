"""Which server is the primary, and whether a write to it would survive a failover.

After a failover, the old primary accepts writes until it is told that it was replaced. The sign of this is that the
promoted replica no longer acknowledges them. A replica that has died looks the same, so the sentinels or the
cluster's nodes are asked which of the two happened.
"""

import logging
from contextlib import suppress
from time import monotonic
from typing import NamedTuple, Protocol

import redis

from cronkit.stores.redis.connection import RedisConnection
from cronkit.stores.redis.pool import ConnectionPool
from cronkit.stores.redis.settings import Address, Login

log = logging.getLogger("cronkit")

REPLICA_WAIT = 1.0
"""Seconds for replicas to acknowledge a write."""
RECHECK = 5.0
"""Seconds for which knowledge of the primary and its replicas is reused."""
REPLICATION_TIMEOUT = 60.0
"""Redis lists a frozen replica for this long, by default."""


class PrimaryInfo(NamedTuple):
    address: Address
    replicas: int
    """Those that are alive, and so could be promoted."""
    certain: bool
    """Enough sentinels or cluster nodes agree on this primary, and no failover is under way."""


class PrimaryDiscovery(Protocol):
    """The servers that know which one is the primary: the sentinels, or a cluster's nodes."""

    grace_seconds: float
    """How long to refuse writes that replicas do not acknowledge.

    By then, a primary that is cut off from the others is no longer reported as `certain`.
    """

    def ask(self, deadline: float) -> PrimaryInfo: ...

    def close(self) -> None: ...


class ReplicaGracePeriod:
    """Refuses writes for a while after replicas stop acknowledging them, and then goes on without those replicas."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._since: float | None = None
        self._reported = False

    def raise_until_over(self, address: Address, acknowledged: int, replicas: int) -> None:
        self._since = since = self._since or monotonic()
        if monotonic() - since < self._seconds:
            raise redis.ConnectionError(f"only {acknowledged} of {replicas} replicas confirmed a write to {address}")
        if not self._reported:
            self._reported = True
            log.warning("Redis at %s: going on without a replica that stopped confirming writes", address)

    def reset(self) -> None:
        self._since, self._reported = None, False


class FixedPrimary:
    """A single address, with no sentinels or cluster to say whether it is still the primary."""

    grace_seconds = 3.0

    def __init__(self, address: Address, login: Login) -> None:
        self._address = address
        self._replicated = False
        self._recount_at = 0.0
        self._grace_period = ReplicaGracePeriod(self.grace_seconds)
        self._idle_pool = ConnectionPool(login)

    def find(self, deadline: float) -> Address:
        return self._address

    def confirm(self, connection: RedisConnection) -> None:
        if not self._replicated and monotonic() >= self._recount_at:
            self._replicated = self._has_replicas(connection)
            self._recount_at = monotonic() + RECHECK
        if not self._replicated:
            return
        if not _wait_for_replicas(connection, 1):
            self._grace_period.raise_until_over(self._address, 0, 1)
            self._replicated = False
            self._recount_at = monotonic() + REPLICATION_TIMEOUT
        self._grace_period.reset()

    def expire_cache(self) -> None:
        self._recount_at = 0.0

    def close(self) -> None:
        self._idle_pool.clear()

    def _has_replicas(self, connection: RedisConnection) -> bool:
        with suppress(redis.ResponseError):
            role = connection.call("ROLE")
            return role[0] == b"master" and bool(role[2])
        # ROLE may be forbidden. WAIT counts the replicas that have caught up with the connection's last command,
        # so only a connection that has been idle can count them without blocking.
        with suppress(redis.ResponseError):
            if not self._recount_at:
                return bool(connection.call("WAIT", 1, 10))
            with self._idle_pool.borrow(self._address, connection.deadline) as idle:
                return bool(idle.call("WAIT", 0, 1))
        return False


class DiscoveredPrimary:
    """The primary that the sentinels or the cluster name."""

    def __init__(self, discovery: PrimaryDiscovery) -> None:
        self._discovery = discovery
        self._info: PrimaryInfo | None = None
        self._ask_at = 0.0
        self._grace_period = ReplicaGracePeriod(discovery.grace_seconds)
        self._reduced_wait = (0, 0.0)
        """How many replicas to wait for, and until when, so that a stuck one does not slow every write."""

    def find(self, deadline: float) -> Address:
        info = self._info
        if info is None:
            return self._ask(deadline).address
        if monotonic() >= self._ask_at:
            self._ask_at = monotonic() + RECHECK
            with suppress(redis.RedisError):  # Replicas can still confirm writes while discovery is down.
                info = self._ask(deadline)
        return info.address

    def confirm(self, connection: RedisConnection) -> None:
        info = self._info
        replicas = info.replicas if info and info.address == connection.address else 0
        reduced, until = self._reduced_wait
        is_reduced = monotonic() < until
        acknowledged = _wait_for_replicas(connection, min(reduced, replicas) if is_reduced else replicas)
        if not 0 < replicas <= acknowledged:
            info = self._ask(connection.deadline)
            if info.address != connection.address:
                raise redis.ConnectionError(f"{connection.address} is no longer the primary")
            if not info.certain:
                raise redis.ConnectionError(f"cannot confirm that {connection.address} is still the primary")
            if info.replicas > replicas and not is_reduced:
                acknowledged = _wait_for_replicas(connection, info.replicas)
            if acknowledged < info.replicas:
                self._grace_period.raise_until_over(connection.address, acknowledged, info.replicas)
                if not is_reduced:
                    self._reduced_wait = acknowledged, monotonic() + RECHECK
                return
        self._grace_period.reset()
        self._reduced_wait = (0, 0.0)

    def expire_cache(self) -> None:
        self._ask_at = 0.0

    def close(self) -> None:
        self._discovery.close()

    def _ask(self, deadline: float) -> PrimaryInfo:
        info, previous = self._discovery.ask(deadline), self._info
        if previous and previous.address == info.address and not info.certain:
            # During a failover the promoted replica drops out of the count. Keep the old count, or the remaining
            # replicas could confirm a write that the new primary lacks.
            info = info._replace(replicas=max(info.replicas, previous.replicas))
        self._info, self._ask_at = info, monotonic() + RECHECK
        return info


def _wait_for_replicas(connection: RedisConnection, replicas: int) -> int:
    try:
        return int(connection.call("WAIT", replicas, int(REPLICA_WAIT * 1000), blocks_for=REPLICA_WAIT))
    except redis.ResponseError as error:
        raise redis.ConnectionError(f"cannot confirm a write to {connection.address}: {error}") from None
