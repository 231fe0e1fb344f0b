"""Sidekiq's Redis. It is reached as a Redis store is, so that one URL means the same to both."""

import json
from datetime import timedelta
from importlib.resources import files
from operator import methodcaller
from typing import Any

from cronkit import Context, NoRetry, UsageError
from cronkit.stores import redact
from cronkit.stores.redis.client import RedisClient
from cronkit.stores.redis.layout import Keys
from cronkit.stores.redis.settings import parse_url

REMEMBERED_TICKS = 1000
_MEMORY = timedelta(days=400)  # Outlasts a yearly entry's wait, and then clears away a removed entry.
_PUSH = files(__package__).joinpath("push.lua").read_text()


class Queues:
    def __init__(self, url: str) -> None:
        settings = parse_url(url)
        if settings.kind == "cluster":
            raise UsageError("Sidekiq does not run on a Redis Cluster: give the URL that its workers use")
        self.url = url
        self._server = RedisClient(redact(url), settings, Keys("sidekiq"))

    def push_once(self, namespace: str, ctx: Context, payload: dict[str, Any]) -> bool:
        """False if this tick's job has been pushed before."""
        queue, tick = payload["queue"], round(ctx.scheduled_at.timestamp() * 1000)
        keys = f"cronkit:{{{namespace}}}:pushed:{ctx.name}", "queues", f"queue:{queue}"
        arguments = tick, queue, json.dumps(payload), REMEMBERED_TICKS, int(_MEMORY.total_seconds())
        outcome: bytes = self._server.use(methodcaller("call", "EVAL", _PUSH, len(keys), *keys, *arguments))
        if outcome == b"forgotten":
            raise NoRetry(
                f"This tick is older than the {REMEMBERED_TICKS:,} that are remembered, so it may have been pushed. "
                "To push the job anyway, trigger it without --for."
            )
        return outcome == b"pushed"
