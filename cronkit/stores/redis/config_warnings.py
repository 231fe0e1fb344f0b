"""Warnings about server settings that can lose data."""

from contextlib import suppress

import redis

from cronkit.stores.redis.connection import RedisConnection


def config_warnings(connection: RedisConnection) -> list[str]:
    config = _read_config(connection)
    warnings = []
    # cronkit's keys have no TTL, so the volatile policies leave them alone.
    policy = config.get("maxmemory_policy", "")
    if policy.startswith("allkeys") and config.get("maxmemory") != "0":
        warnings.append(f"Redis may evict locks and tasks: maxmemory-policy is {policy}. Set it to noeviction.")
    if config.get("aof_enabled") == "0" and "save" in config:
        loss = "all since its last snapshot if it crashes" if config["save"] else "every lock and task if it restarts"
        warnings.append(f"Redis loses {loss}. Set appendonly to yes.")
    if config.get("role") == "slave":
        warnings.append("This Redis is a replica. Point the URL at the primary, or use redis+sentinel://.")
    return warnings


def _read_config(connection: RedisConnection) -> dict[str, str]:
    """Whatever the server will tell: INFO and CONFIG are often forbidden."""
    config: dict[str, str] = {}
    with suppress(redis.ResponseError):
        lines = connection.call("INFO").decode(errors="replace").splitlines()
        config.update(line.split(":", 1) for line in lines if ":" in line)
    with suppress(redis.ResponseError):
        if reply := connection.call("CONFIG", "GET", "save"):
            config["save"] = reply[1].decode()
    return config
