"""A runner that is short of time takes less work.

Losing a lease kills a worker, and importing the app again slows the machine further. So once a lease was not kept,
work is put off for as long as the store is too slow for its lease.
"""

import logging

from cronkit.durations import MINUTE, SECOND, format_ms, span
from cronkit.policy.leases import can_renew
from cronkit.runner.processes.supervisor import Supervisor
from cronkit.runner.state.connection import StoreConnection
from cronkit.runner.state.heartbeat import Heartbeat
from cronkit.uptime import NEVER, uptime

log = logging.getLogger("cronkit")

_LONGEST = MINUTE
"""Then it tries again, since on a store that is always slow an attempt may end before it needs a renewal."""
_SHORTEST_DELAY = 100


class Throttle:
    def __init__(self, connection: StoreConnection, supervisor: Supervisor, heartbeat: Heartbeat) -> None:
        self._connection, self._supervisor, self._heartbeat = connection, supervisor, heartbeat
        self._warned_at = -NEVER

    @property
    def is_on(self) -> bool:
        return uptime() < self._supervisor.lease_failed_at + _LONGEST

    def delay(self, lease: int) -> int:
        """While it is on: how long to put off an attempt with this lease before asking again, or 0 to claim it."""
        times = self._connection.swap_times
        if len(times) < 2 or can_renew(lease, slow := sorted(times)[-2]):  # One slow write says little.
            return 0
        if uptime() >= self._warned_at + _LONGEST:
            self._warned_at = uptime()
            log.warning(
                "Writes to the store take %s, which is too slow for a lease of %s. Such work waits until they are "
                "quicker. If this recurs, lengthen the lease.",
                span(slow / SECOND),
                format_ms(lease),
            )
        self._heartbeat.request()  # A write by which to time the store again.
        return max(round(2 * times[-1]), _SHORTEST_DELAY)
