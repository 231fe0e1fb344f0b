"""What an attempt counts as when it was asked to stop."""

from typing import NamedTuple

from cronkit.policy.records import Outcome


class StopRequest(NamedTuple):
    """The runner asked an attempt to stop: for a timeout, an abort, a shutdown or the end of its lease."""

    status: Outcome
    reason: str
    since: float


def outcome(
    status: Outcome, error: str | None, ended: float, request: StopRequest | None, signal_reason: str | None
) -> tuple[Outcome, str | None]:
    """The status and the error to store. Code that returns after its signal was set has not finished its work.

    `signal_reason` is from the attempt's signal as it ended, which the app's own code may have set.
    """
    if request and ended >= request.since:
        return request.status, request.reason
    if signal_reason is not None:
        return "aborted", signal_reason
    return status, error
