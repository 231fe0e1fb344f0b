"""Server settings that can lose data."""

from contextlib import suppress

import redis

from cronkit.stores.redis.connection import Connection


def find_risks(connection: Connection) -> list[str]:
    facts = _facts(connection)
    risks = []
    # cronkit's keys have no TTL, so the volatile policies leave them alone.
    policy = facts.get("maxmemory_policy", "")
    if policy.startswith("allkeys") and facts.get("maxmemory") != "0":
        risks.append(f"Redis may evict locks and tasks: maxmemory-policy is {policy}. Set it to noeviction.")
    if facts.get("aof_enabled") == "0" and "save" in facts:
        loss = "all since its last snapshot if it crashes" if facts["save"] else "every lock and task if it restarts"
        risks.append(f"Redis loses {loss}. Set appendonly to yes.")
    if facts.get("role") == "slave":
        risks.append("This Redis is a replica. Point the URL at the primary, or use redis+sentinel://.")
    return risks


def _facts(connection: Connection) -> dict[str, str]:
    """Whatever the server will tell: INFO and CONFIG are often forbidden."""
    facts: dict[str, str] = {}
    with suppress(redis.ResponseError):
        lines = connection.call("INFO").decode(errors="replace").splitlines()
        facts.update(line.split(":", 1) for line in lines if ":" in line)
    with suppress(redis.ResponseError):
        if reply := connection.call("CONFIG", "GET", "save"):
            facts["save"] = reply[1].decode()
    return facts
