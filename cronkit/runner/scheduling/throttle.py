"""A runner that is short of time takes less work.

Losing a lease kills a worker, and importing the app again slows the machine further. So once a lease was not kept,
work is put off for as long as the store is too slow for its lease.
"""

import logging

from cronkit.durations import MINUTE, SECOND, format_ms, span
from cronkit.policy.leases import THROTTLED_FOR, can_renew
from cronkit.runner.processes.supervisor import Supervisor
from cronkit.runner.state.connection import StoreConnection
from cronkit.runner.state.heartbeat import Heartbeat
from cronkit.uptime import NEVER, uptime

log = logging.getLogger("cronkit")

_SHORTEST_DELAY = 100


class Throttle:
    def __init__(self, connection: StoreConnection, supervisor: Supervisor, heartbeat: Heartbeat) -> None:
        self.reason: str | None = None
        """Why work was put off, if any ever was."""
        self._connection, self._supervisor, self._heartbeat = connection, supervisor, heartbeat
        self._warned_at = -NEVER

    def holds(self, lease: float) -> bool:
        """Whether work with this lease must wait."""
        is_on = uptime() < self._supervisor.lease_failed_at + THROTTLED_FOR
        return is_on and not can_renew(lease, self._connection.swap_times)

    def put_off(self, lease: int, now: int) -> int:
        """For work that it holds: when to ask again. Meanwhile a heartbeat times the store once more."""
        times = self._connection.swap_times
        if uptime() >= self._warned_at + MINUTE:
            self._warned_at = uptime()
            self.reason = (
                f"Writes to the store take up to {span(max(times) / SECOND)}, which is too slow for a lease of "
                f"{format_ms(lease)}. Such work waits until they are quicker. If this recurs, lengthen the lease."
            )
            log.warning("%s", self.reason)
        self._heartbeat.request()
        return now + max(round(2 * times[-1]), _SHORTEST_DELAY)
