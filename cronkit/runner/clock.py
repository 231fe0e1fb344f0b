"""The two clocks that a runner trusts: the machine's uptime and the store's. Both are in milliseconds."""

import sys
import time

from cronkit.durations import MINUTE, SECOND

NEVER = float("inf")

# BOOTTIME goes on while the machine is suspended, as a lease does.
_UPTIME = time.CLOCK_BOOTTIME if sys.platform == "linux" else time.CLOCK_MONOTONIC


def uptime() -> float:
    """The same in every process on the machine."""
    return time.clock_gettime(_UPTIME) * SECOND


class StoreClock:
    """Bounds on the store's time, from its replies. The runner's wall clock plays no part."""

    is_real = True

    def __init__(self) -> None:
        # The store's time less the uptime lies between these.
        self._least = 0.0
        self._most = NEVER

    def observe(self, store_time: float, sent: float, received: float) -> bool:
        """Learn from a reply. Returns whether the store's clock has leapt ahead."""
        least, most = store_time - received, store_time + 1 - sent
        leapt = least > self._most + SECOND
        if least > self._least or most < self._least:
            self._least = least
        self._most = most
        return leapt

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
