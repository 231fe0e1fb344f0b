"""What the sentinels say about the primary."""

from typing import NamedTuple

from cronkit.stores.redis.connection import RedisConnection
from cronkit.stores.redis.parallel_query import ParallelQuery
from cronkit.stores.redis.primary import PrimaryInfo
from cronkit.stores.redis.settings import Address, Settings

LONGEST_SILENCE_MS = 2500
"""A server that has not answered a ping for this long counts as down.

Sentinels ping every second, but by default wait 30 seconds before they say so themselves.
"""


class SentinelReply(NamedTuple):
    epoch: int
    """Rises with each failover. It comes first, so that the greatest reply is the most recent one."""
    address: Address
    replicas: int
    primary_is_up: bool
    is_failing_over: bool


class Sentinels:
    grace_seconds = 3.0

    def __init__(self, settings: Settings) -> None:
        self._addresses = settings.addresses
        self._service = settings.service
        self._query = ParallelQuery("sentinel", settings.sentinel_login, self._ask_sentinel)

    def ask(self, deadline: float) -> PrimaryInfo:
        replies = self._query.ask(self._addresses, deadline).values()
        address = max(replies).address
        agreeing = [reply for reply in replies if reply.address == address]
        enough = 2 * sum(reply.primary_is_up for reply in agreeing) >= len(self._addresses)
        certain = enough and not any(reply.is_failing_over for reply in agreeing)
        return PrimaryInfo(address, max(reply.replicas for reply in agreeing), certain)

    def close(self) -> None:
        self._query.close()

    def _ask_sentinel(self, connection: RedisConnection) -> SentinelReply:
        replicas = [_to_dict(reply) for reply in connection.call("SENTINEL", "REPLICAS", self._service)]
        primary = _to_dict(connection.call("SENTINEL", "MASTER", self._service))
        host, port = connection.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._service)
        epoch, address = int(primary["config-epoch"]), Address(host.decode(), int(port))
        if address != Address(primary["ip"], int(primary["port"])):
            # It has just promoted a replica, and its records still describe the old primary.
            return SentinelReply(epoch, address, replicas=0, primary_is_up=True, is_failing_over=False)
        live = sum(_is_alive(replica) and replica.get("master-link-status") == "ok" for replica in replicas)
        return SentinelReply(epoch, address, live, _is_alive(primary), "failover_in_progress" in primary["flags"])


def _to_dict(reply: list[bytes]) -> dict[str, str]:
    return {name.decode(): value.decode() for name, value in zip(reply[::2], reply[1::2], strict=True)}


def _is_alive(server: dict[str, str]) -> bool:
    is_down = "s_down" in server["flags"] or "disconnected" in server["flags"]
    return not is_down and int(server["last-ok-ping-reply"]) < LONGEST_SILENCE_MS
