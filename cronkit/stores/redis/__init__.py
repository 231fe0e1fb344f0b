"""The store for Redis and Valkey: one server, Sentinel or Cluster."""

from cronkit.stores.redis.store import RedisStore

__all__ = ["RedisStore"]
