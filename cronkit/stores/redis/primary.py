"""Which server is the primary, and whether a write to it would survive a failover.

A deposed primary takes writes until it hears of the election. What gives it away is that the promoted replica no
longer acknowledges them. A replica's death looks the same, so the electors are asked which of the two it was.
"""

import logging
from contextlib import suppress
from time import monotonic
from typing import NamedTuple, Protocol

import redis

from cronkit.stores.redis.connection import Connection
from cronkit.stores.redis.pool import Pool
from cronkit.stores.redis.settings import Address, Login

log = logging.getLogger("cronkit")

REPLICA_WAIT = 1.0
"""Seconds for replicas to acknowledge a write."""
RECHECK = 5.0
"""Seconds for which knowledge of the primary and its replicas is reused."""
REPLICATION_TIMEOUT = 60.0
"""Redis lists a frozen replica for this long, by default."""


class Verdict(NamedTuple):
    address: Address
    replicas: int
    """Those that are alive, and so could be promoted."""
    certain: bool
    """Enough electors vouch for this primary, and none is replacing it."""


class Electors(Protocol):
    patience: float
    """Seconds after which a primary that is cut off from its replicas can no longer be vouched for."""

    def ask(self, deadline: float) -> Verdict: ...

    def close(self) -> None: ...


class Shortfall:
    """Refuses writes for a while after replicas stop acknowledging them, and then does without."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._since: float | None = None
        self._reported = False

    def tolerate(self, address: Address, acknowledged: int, replicas: int) -> None:
        self._since = since = self._since or monotonic()
        if monotonic() - since < self._patience:
            raise redis.ConnectionError(f"only {acknowledged} of {replicas} replicas confirmed a write to {address}")
        if not self._reported:
            self._reported = True
            log.warning("Redis at %s: going on without a replica that stopped confirming writes", address)

    def end(self) -> None:
        self._since, self._reported = None, False


class FixedPrimary:
    """One address, and nobody to ask about it."""

    patience = 3.0

    def __init__(self, address: Address, login: Login) -> None:
        self._address = address
        self._replicated = False
        self._recount_at = 0.0
        self._shortfall = Shortfall(self.patience)
        self._bystander = Pool(login)

    def find(self, deadline: float) -> Address:
        return self._address

    def confirm(self, connection: Connection) -> None:
        if not self._replicated and monotonic() >= self._recount_at:
            self._replicated = self._has_replicas(connection)
            self._recount_at = monotonic() + RECHECK
        if not self._replicated:
            return
        if not _wait(connection, 1):
            self._shortfall.tolerate(self._address, 0, 1)
            self._replicated = False
            self._recount_at = monotonic() + REPLICATION_TIMEOUT
        self._shortfall.end()

    def doubt(self) -> None:
        self._recount_at = 0.0

    def close(self) -> None:
        self._bystander.clear()

    def _has_replicas(self, connection: Connection) -> bool:
        with suppress(redis.ResponseError):
            role = connection.call("ROLE")
            return role[0] == b"master" and bool(role[2])
        # ROLE may be forbidden. WAIT counts the replicas that have caught up with the connection's last command,
        # so only a connection that has been idle can count them without blocking.
        with suppress(redis.ResponseError):
            if not self._recount_at:
                return bool(connection.call("WAIT", 1, 10))
            with self._bystander.borrow(self._address, connection.deadline) as bystander:
                return bool(bystander.call("WAIT", 0, 1))
        return False


class ElectedPrimary:
    """The primary that the sentinels or the cluster name."""

    def __init__(self, electors: Electors) -> None:
        self._electors = electors
        self._verdict: Verdict | None = None
        self._ask_at = 0.0
        self._shortfall = Shortfall(electors.patience)
        self._lowered = (0, 0.0)
        """How many replicas to wait for, and until when, so that a stuck one does not slow every write."""

    def find(self, deadline: float) -> Address:
        verdict = self._verdict
        if verdict is None:
            return self._ask(deadline).address
        if monotonic() >= self._ask_at:
            self._ask_at = monotonic() + RECHECK
            with suppress(redis.RedisError):  # The replicas can still confirm writes while the electors are away.
                verdict = self._ask(deadline)
        return verdict.address

    def confirm(self, connection: Connection) -> None:
        verdict = self._verdict
        replicas = verdict.replicas if verdict and verdict.address == connection.address else 0
        lowered, until = self._lowered
        is_lowered = monotonic() < until
        acknowledged = _wait(connection, min(lowered, replicas) if is_lowered else replicas)
        if not 0 < replicas <= acknowledged:
            verdict = self._ask(connection.deadline)
            if verdict.address != connection.address:
                raise redis.ConnectionError(f"{connection.address} is no longer the primary")
            if not verdict.certain:
                raise redis.ConnectionError(f"cannot confirm that {connection.address} is still the primary")
            if verdict.replicas > replicas and not is_lowered:
                acknowledged = _wait(connection, verdict.replicas)
            if acknowledged < verdict.replicas:
                self._shortfall.tolerate(connection.address, acknowledged, verdict.replicas)
                if not is_lowered:
                    self._lowered = acknowledged, monotonic() + RECHECK
                return
        self._shortfall.end()
        self._lowered = (0, 0.0)

    def doubt(self) -> None:
        self._ask_at = 0.0

    def close(self) -> None:
        self._electors.close()

    def _ask(self, deadline: float) -> Verdict:
        verdict, previous = self._electors.ask(deadline), self._verdict
        if previous and previous.address == verdict.address and not verdict.certain:
            # In mid-election the promoted replica is no longer counted, and the others must not confirm without it.
            verdict = verdict._replace(replicas=max(verdict.replicas, previous.replicas))
        self._verdict, self._ask_at = verdict, monotonic() + RECHECK
        return verdict


def _wait(connection: Connection, replicas: int) -> int:
    try:
        return int(connection.call("WAIT", replicas, int(REPLICA_WAIT * 1000), blocks_for=REPLICA_WAIT))
    except redis.ResponseError as error:
        raise redis.ConnectionError(f"cannot confirm a write to {connection.address}: {error}") from None
