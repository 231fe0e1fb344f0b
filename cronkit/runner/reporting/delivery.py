"""Everyone who is told of events apart from the log: the hooks, the alert URL and jobs' heartbeats."""

from collections.abc import Container

from cronkit.policy.alerts import ALERT_EVENTS
from cronkit.policy.runners import Runner
from cronkit.runner.events import Observer
from cronkit.runner.inbox import Inbox
from cronkit.runner.processes.pool import WorkerPool
from cronkit.runner.reporting.alert_posts import AlertPosts
from cronkit.runner.reporting.hook_dispatch import HookDispatch
from cronkit.runner.reporting.pings import Pings
from cronkit.runner.state.connection import StoreConnection
from cronkit.runner.state.stored_alerts import StoredAlerts
from cronkit.worker.protocol import Manifest, Spec


class Delivery:
    def __init__(
        self,
        connection: StoreConnection,
        pool: WorkerPool,
        inbox: Inbox,
        me: Runner,
        manifest: Manifest,
        alert_url: str | None,
        names: Container[str],
    ) -> None:
        """`names` are the jobs and handlers that the runner takes. A simulation calls no URL."""
        self._is_real = connection.clock.is_real
        url = alert_url if self._is_real else None
        self._for_hooks = StoredAlerts(connection, me, "hook", manifest.hooks, names)
        self._for_url = StoredAlerts(connection, me, "url", ALERT_EVENTS if url else (), names)
        self.channels = [self._for_hooks, self._for_url]
        self.hooks = HookDispatch(pool, manifest.hooks, self._for_hooks)
        self._posts = AlertPosts(url, self._for_url, connection.store, manifest.namespace, inbox) if url else None
        self._pings = Pings(inbox)
        self.observers: list[Observer] = [self.hooks, self._pings, *filter(None, [self._posts])]

    def add(self, specs: list[Spec]) -> None:
        if self._is_real:
            self._pings.urls |= {spec.name: spec.heartbeat for spec in specs if spec.heartbeat}

    def posted(self, key: str) -> None:
        self._for_url.confirm(key)

    def mark_stale(self) -> None:
        for channel in self.channels:
            channel.mark_stale()

    def restore(self) -> None:
        for channel in self.channels:
            channel.restore()

    def step(self, *, may_adopt: bool) -> bool:
        """Returns whether there was anything to do in the store."""
        return any(channel.step(may_adopt=may_adopt) for channel in self.channels)

    @property
    def awaits_hooks(self) -> bool:
        return bool(self._for_hooks.held or self._for_hooks.delivered)

    @property
    def is_busy(self) -> bool:
        is_posting = self._posts is not None and self._posts.is_busy
        return self.awaits_hooks or is_posting or self._pings.is_busy or bool(self._for_url.delivered)

    @property
    def undelivered(self) -> int:
        return sum(len(channel.held) for channel in self.channels)

    def close(self) -> None:
        if self._posts:
            self._posts.close()
