"""What a cluster's nodes say about the primary that holds a namespace."""

from collections import Counter
from typing import Any, NamedTuple

import redis
from redis.crc import key_slot

from cronkit.stores.redis.connection import RedisConnection
from cronkit.stores.redis.parallel_query import ParallelQuery
from cronkit.stores.redis.primary import PrimaryInfo
from cronkit.stores.redis.settings import Address, Settings

MOST_PRIMARIES_ASKED = 5
"""In a large cluster, only this many primaries are asked."""


class Shard(NamedTuple):
    primary: Address
    replicas: list[Address]
    primaries: list[Address]
    """This primary and some of the others. Most of them must agree on who holds the slot."""


class Cluster:
    # A primary that is cut off stops by itself after cluster-node-timeout, 15 seconds by default.
    grace_seconds = 20.0

    def __init__(self, settings: Settings, key: str) -> None:
        self._seeds = settings.addresses
        self._known: list[Address] = []
        self._slot = key_slot(key.encode())
        self._query = ParallelQuery("cluster node", settings.login, self._shard)

    def ask(self, deadline: float) -> PrimaryInfo:
        asked = {*self._seeds, *self._known}
        answers = self._query.ask(asked, deadline)
        shard = _most_named(answers)
        if not asked.issuperset(shard.primaries + shard.replicas):
            answers = self._query.ask(asked.union(shard.primaries, shard.replicas), deadline)
            shard = _most_named(answers)
        self._known = shard.primaries + shard.replicas
        agreeing = {address for address, answer in answers.items() if answer.primary == shard.primary}
        live_replicas = answers.keys() & shard.replicas
        certain = 2 * len(agreeing.intersection(shard.primaries)) > len(shard.primaries) and live_replicas <= agreeing
        return PrimaryInfo(shard.primary, len(live_replicas), certain)

    def close(self) -> None:
        self._query.close()

    def _shard(self, connection: RedisConnection) -> Shard:
        def address(node: list[Any]) -> Address:
            return Address(node[0].decode() if node[0] else connection.address.host, node[1])

        ranges = connection.call("CLUSTER", "SLOTS")
        for first, last, primary, *replicas in ranges:
            if first <= self._slot <= last:
                others = sorted({address(other[2]) for other in ranges} - {address(primary)})
                primaries = [address(primary), *others][:MOST_PRIMARIES_ASKED]
                return Shard(address(primary), [address(replica) for replica in replicas], primaries)
        raise redis.ConnectionError(f"no node holds slot {self._slot}")


def _most_named(answers: dict[Address, Shard]) -> Shard:
    votes = Counter(shard.primary for shard in answers.values())
    return max(answers.values(), key=lambda shard: (votes[shard.primary], len(shard.replicas)))
