"""The machine's uptime, in milliseconds. Runners time things by it, since a wall clock can be set."""

import sys
import time

from cronkit.durations import SECOND

NEVER = float("inf")

# BOOTTIME goes on while the machine is suspended, as a lease does.
_CLOCK = time.CLOCK_BOOTTIME if sys.platform == "linux" else time.CLOCK_MONOTONIC


def uptime() -> float:
    """The same in every process on the machine."""
    return time.clock_gettime(_CLOCK) * SECOND
