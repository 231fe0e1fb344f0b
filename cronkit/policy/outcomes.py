"""What an attempt counts as when it was asked to stop."""

from typing import NamedTuple

from cronkit.policy.records import Outcome


class StopRequest(NamedTuple):
    """The runner asked an attempt to stop: for a timeout, an abort, a shutdown or the end of its lease."""

    status: Outcome
    reason: str
    since: float


def stopped_as(request: StopRequest, ended: float, ran_to_end: bool) -> tuple[Outcome, str] | None:
    """The status and the error to store, unless the attempt's own result stands.

    Code that returns after its signal was set has not finished its work. `ran_to_end` says that the function returned
    without seeing the signal. If only its runner was in trouble, running it again would repeat finished work.
    """
    if ended < request.since or (ran_to_end and request.status in ("lost", "interrupted")):
        return None
    return request.status, request.reason
