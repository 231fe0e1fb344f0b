"""What the sentinels say about the primary."""

from typing import NamedTuple

from cronkit.stores.redis.connection import Connection
from cronkit.stores.redis.panel import Panel
from cronkit.stores.redis.primary import Verdict
from cronkit.stores.redis.settings import Address, Settings

LONGEST_SILENCE_MS = 2500
"""Sentinels ping every second, but by default take 30 seconds to call a server down."""


class Opinion(NamedTuple):
    epoch: int
    address: Address
    replicas: int
    vouches: bool
    is_replacing: bool


class Sentinels:
    patience = 3.0

    def __init__(self, settings: Settings) -> None:
        self._addresses = settings.addresses
        self._service = settings.service
        self._panel = Panel("sentinel", settings.sentinel_login, self._opinion)

    def ask(self, deadline: float) -> Verdict:
        opinions = self._panel.ask(self._addresses, deadline).values()
        address = max(opinions).address
        agreeing = [opinion for opinion in opinions if opinion.address == address]
        enough = 2 * sum(opinion.vouches for opinion in agreeing) >= len(self._addresses)
        certain = enough and not any(opinion.is_replacing for opinion in agreeing)
        return Verdict(address, max(opinion.replicas for opinion in agreeing), certain)

    def close(self) -> None:
        self._panel.close()

    def _opinion(self, connection: Connection) -> Opinion:
        replicas = [_record(reply) for reply in connection.call("SENTINEL", "REPLICAS", self._service)]
        primary = _record(connection.call("SENTINEL", "MASTER", self._service))
        host, port = connection.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._service)
        epoch, address = int(primary["config-epoch"]), Address(host.decode(), int(port))
        if address != Address(primary["ip"], int(primary["port"])):
            # It has just promoted a replica, and its records still describe the old primary.
            return Opinion(epoch, address, replicas=0, vouches=True, is_replacing=False)
        live = sum(_is_alive(replica) and replica.get("master-link-status") == "ok" for replica in replicas)
        return Opinion(epoch, address, live, _is_alive(primary), "failover_in_progress" in primary["flags"])


def _record(reply: list[bytes]) -> dict[str, str]:
    return {name.decode(): value.decode() for name, value in zip(reply[::2], reply[1::2], strict=True)}


def _is_alive(server: dict[str, str]) -> bool:
    is_down = "s_down" in server["flags"] or "disconnected" in server["flags"]
    return not is_down and int(server["last-ok-ping-reply"]) < LONGEST_SILENCE_MS
