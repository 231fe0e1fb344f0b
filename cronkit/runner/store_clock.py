"""The store's clock, which decides what is due, as a runner estimates it. Times are in milliseconds."""

from cronkit.durations import MINUTE, SECOND
from cronkit.uptime import NEVER, uptime


class StoreClock:
    """Bounds on the store's time, from its replies. The runner's wall clock plays no part."""

    is_real = True

    def __init__(self) -> None:
        # The store's time less the uptime lies between these.
        self._least = 0.0
        self._most = NEVER

    def observe(self, store_time: float, sent: float, received: float) -> bool:
        """Learn from a reply. Returns whether the store's clock has jumped ahead."""
        least, most = store_time - received, store_time + 1 - sent
        jumped = least > self._most + SECOND
        if least > self._least or most < self._least:
            self._least = least
        self._most = most
        return jumped

    def now(self) -> int:
        """The store's time is at least this."""
        return int(uptime() + self._least)

    def to_store(self, local: float) -> int:
        return int(local + self._least)

    def surely_after(self, store_time: float) -> float:
        """The uptime by which the store's clock has reached `store_time`."""
        return store_time - self._least

    def surely_before(self, store_time: float) -> float:
        """The uptime until which it has not. This counts from when the last request was sent."""
        return store_time - self._most


class SimulatedClock(StoreClock):
    """For a store whose time stands still between the steps of a test."""

    is_real = False

    def observe(self, store_time: float, sent: float, received: float) -> bool:
        self._least = store_time
        return False

    def now(self) -> int:
        return int(self._least)

    def to_store(self, local: float) -> int:
        return self.now()

    def surely_after(self, store_time: float) -> float:
        return uptime() + max(store_time - self._least, MINUTE)

    surely_before = surely_after
