"""How long a lease lasts, how often it is renewed, and how early its code must stop."""

from collections.abc import Collection

from cronkit.durations import MINUTE, SECOND
from cronkit.policy.records import Plan
from cronkit.policy.timing import schedule_of

SHORTEST_DEFAULT_LEASE = 10 * SECOND
LONGEST_DEFAULT_LEASE = 5 * MINUTE
ONE_OFF_LEASE = 45 * SECOND
TIME_TO_STOP = 5 * SECOND
"""From the request to stop until the kill."""
_RENEWALS_PER_LEASE = 5
THROTTLED_FOR = MINUTE
"""For this long after it failed to keep a lease, a runner claims only what it `can_renew`.

Then it tries the rest again, since on a store that is always slow an attempt may end before it needs a renewal.
"""


def lease_length(plan: Plan, option: int | None) -> int:
    """`option` is the user's `lease=`, if there is one."""
    if option:
        return option
    schedule = schedule_of(plan)
    if schedule is None:
        return ONE_OFF_LEASE
    if schedule.interval_ms is None:
        return LONGEST_DEFAULT_LEASE
    return min(max(schedule.interval_ms * 3 // 4, SHORTEST_DEFAULT_LEASE), LONGEST_DEFAULT_LEASE)


def stop_margin(lease: int) -> int:
    """Code is killed this long before its lease ends, and is asked to stop this long before that."""
    return min(SECOND, lease // 5)


def renewal_interval(lease: float) -> float:
    return lease / _RENEWALS_PER_LEASE


def can_renew(lease: float, swap_times: Collection[float]) -> bool:
    """Whether a store whose latest writes took so long can keep up with this lease.

    A renewal may have to wait behind another write, so two must fit in its interval. One slow write says little.
    """
    return sum(2 * time > renewal_interval(lease) for time in swap_times) < 2
