"""What a cluster's nodes say about the primary that holds a namespace."""

from collections import Counter
from typing import Any, NamedTuple

import redis
from redis.crc import key_slot

from cronkit.stores.redis.connection import Connection
from cronkit.stores.redis.panel import Panel
from cronkit.stores.redis.primary import Verdict
from cronkit.stores.redis.settings import Address, Settings

MOST_VOTERS = 5
"""A large cluster is sampled."""


class Shard(NamedTuple):
    primary: Address
    replicas: list[Address]
    voters: list[Address]
    """This primary and some of the others."""


class Cluster:
    patience = 20.0  # A primary that is cut off stops by itself after cluster-node-timeout, 15 seconds by default.

    def __init__(self, settings: Settings, key: str) -> None:
        self._seeds = settings.addresses
        self._known: list[Address] = []
        self._slot = key_slot(key.encode())
        self._panel = Panel("cluster node", settings.login, self._shard)

    def ask(self, deadline: float) -> Verdict:
        asked = {*self._seeds, *self._known}
        answers = self._panel.ask(asked, deadline)
        shard = _most_named(answers)
        if not asked.issuperset(shard.voters + shard.replicas):
            answers = self._panel.ask(asked.union(shard.voters, shard.replicas), deadline)
            shard = _most_named(answers)
        self._known = shard.voters + shard.replicas
        agreeing = {address for address, answer in answers.items() if answer.primary == shard.primary}
        live_replicas = answers.keys() & shard.replicas
        certain = 2 * len(agreeing.intersection(shard.voters)) > len(shard.voters) and live_replicas <= agreeing
        return Verdict(shard.primary, len(live_replicas), certain)

    def close(self) -> None:
        self._panel.close()

    def _shard(self, connection: Connection) -> Shard:
        def address(node: list[Any]) -> Address:
            return Address(node[0].decode() if node[0] else connection.address.host, node[1])

        ranges = connection.call("CLUSTER", "SLOTS")
        for first, last, primary, *replicas in ranges:
            if first <= self._slot <= last:
                others = sorted({address(other[2]) for other in ranges} - {address(primary)})
                voters = [address(primary), *others][:MOST_VOTERS]
                return Shard(address(primary), [address(replica) for replica in replicas], voters)
        raise redis.ConnectionError(f"no node holds slot {self._slot}")


def _most_named(answers: dict[Address, Shard]) -> Shard:
    votes = Counter(shard.primary for shard in answers.values())
    return max(answers.values(), key=lambda shard: (votes[shard.primary], len(shard.replicas)))
