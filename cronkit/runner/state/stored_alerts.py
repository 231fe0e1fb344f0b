"""The alerts that this runner has to deliver on one channel. Each stays in the store until it has been."""

import logging
from collections import deque
from collections.abc import Container
from itertools import islice

from msgspec.structs import replace

from cronkit.policy.alerts import ALERT_EVENTS, Channel, EventData
from cronkit.policy.runners import Runner
from cronkit.runner.state.connection import StoreConnection
from cronkit.storage.access import scan_all
from cronkit.storage.alerts import alert_row, channel_prefix, handed_over
from cronkit.storage.rows import batches, load_as
from cronkit.storage.runners import live_runners
from cronkit.stores import BATCH, Row, Write

log = logging.getLogger("cronkit")

_MOST_HELD = 10_000
"""The rest wait in the store."""
_MOST_HANDOVERS = 10
"""For a hook that never returns, whose alert would be handed to each new runner, and to its other hooks."""


class StoredAlerts:
    def __init__(
        self, connection: StoreConnection, me: Runner, channel: Channel, events: Container[str], names: Container[str]
    ) -> None:
        """`events` are those that the channel wants. `names` are the jobs and handlers that this runner takes."""
        self.channel, self.events = channel, events
        self.held: dict[str, Row] = {}
        """Those that are being delivered."""
        self.found: deque[tuple[str, EventData]] = deque()
        """Those that were read from the store, for the channel to take."""
        self.delivered: dict[str, Row] = {}
        """Those that are yet to be deleted."""
        self._connection, self._me, self._names = connection, me, names
        self._label = channel_prefix(channel) + me.id
        self._is_stale = self._has_more = self._may_be_lost = False

    def row_for(self, alert: EventData, now: int) -> Row:
        return alert_row(self._label, replace(alert, app=self._me.app), now)

    def hold(self, row: Row) -> bool:
        """For one that has just been stored. Returns whether it is to be delivered now."""
        self._has_more |= len(self.held) >= _MOST_HELD
        if not self._has_more:
            self.held[row.key] = row
        return not self._has_more

    def confirm(self, key: str) -> None:
        if row := self.held.pop(key, None):
            self.delivered[key] = row

    def give_up(self, key: str, alert: EventData, reason: str) -> None:
        log.error("The %s hook for %r is given up, as %s.", alert.event, alert.name, reason)
        self.confirm(key)

    def mark_stale(self) -> None:
        """A runner may have died, or a write that seemed to fail may have been stored."""
        self._is_stale = any(event in self.events for event in ALERT_EVENTS)

    def restore(self) -> None:
        """The store has lost data, and this runner may yet die before it has delivered those that it holds."""
        self._may_be_lost = bool(self.held)

    def step(self, *, may_adopt: bool) -> bool:
        """Returns whether there was anything to do."""
        if rows := list(islice(self.delivered.values(), BATCH)):
            self._connection.store.swap([Write(row.key, row, None) for row in rows])
            for row in rows:
                del self.delivered[row.key]
        elif self._may_be_lost:
            for rows in batches(self.held.values(), lambda row: len(row.body)):
                self._connection.store.swap([Write(row.key, None, row) for row in rows])
            self._may_be_lost = False
        elif (self._is_stale or self._has_more) and len(self.held) < _MOST_HELD // 2:
            self._look(may_adopt)
        else:
            return False
        return True

    def _look(self, may_adopt: bool) -> None:
        store, prefix = self._connection.store, channel_prefix(self.channel)
        tallies = store.tally(prefix)
        labels = [self._label] if (own := tallies.pop(self._label, None)) and own.count > len(self.held) else []
        if tallies and may_adopt:
            live = {prefix + runner.id for runner in live_runners(store, self._connection.clock.now())}
            labels += tallies.keys() - live
        rows = (row for label in labels for row in scan_all(store, label) if row.key not in self.held)
        found = ((row, alert) for row in rows if (alert := load_as(EventData, row.body)) and self._is_ours(alert))
        batch = next(batches(found, lambda one: len(one[0].body)), [])
        writes = [Write(row.key, row, handed_over(row, alert, self._label)) for row, alert in batch]
        refused = store.swap(writes)[1] if writes else {}
        for write, (_, alert) in zip(writes, batch, strict=True):
            if write.new and write.key not in refused:
                self.held[write.key] = write.new
                if self.channel == "hook" and alert.handovers >= _MOST_HANDOVERS:
                    self.give_up(write.key, alert, f"it has not returned on {_MOST_HANDOVERS} runners")
                else:
                    self.found.append((write.key, alert))
        self._is_stale, self._has_more = False, bool(batch)

    def _is_ours(self, alert: EventData) -> bool:
        return alert.event in self.events and (alert.app == self._me.app or alert.name in self._names)
