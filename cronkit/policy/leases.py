"""How long a lease lasts, how often it is renewed, and how early its code must stop."""

from cronkit.durations import MINUTE, SECOND
from cronkit.policy.records import Plan
from cronkit.policy.timing import schedule_of

SHORTEST_DEFAULT_LEASE = 10 * SECOND
LONGEST_DEFAULT_LEASE = 5 * MINUTE
ONE_OFF_LEASE = 30 * SECOND
RENEWALS_PER_LEASE = 5


def lease_length(plan: Plan, option: int | None) -> int:
    """`option` is the user's `lease=`, if there is one."""
    if option:
        return option
    schedule = schedule_of(plan)
    if schedule is None:
        return ONE_OFF_LEASE
    if schedule.interval_ms is None:
        return LONGEST_DEFAULT_LEASE
    return min(max(schedule.interval_ms // 6, SHORTEST_DEFAULT_LEASE), LONGEST_DEFAULT_LEASE)


def stop_margin(lease: int) -> int:
    """Code is killed this long before its lease ends, and is asked to stop this long before that."""
    return min(SECOND, lease // 5)


def can_renew(lease: int, swap_time: float) -> bool:
    """Whether a store that takes this long over a write can keep up with the lease's renewals."""
    return swap_time * RENEWALS_PER_LEASE <= lease
