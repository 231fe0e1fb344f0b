"""What a job's results add up to: whether a failure stands, and how long a run may take before it is stuck."""

from cronkit.durations import HOUR, MINUTE
from cronkit.policy.records import Entry, Record, RunState

_SOONEST_STUCK = MINUTE
_STUCK_WITHOUT_COST = HOUR
_TIMES_THE_USUAL = 3
_RECENT_RUNS = 20


def note_result(record: Record, entry: Entry) -> None:
    """Make it the last attempt."""
    standing, record.last = record.failure, entry
    has_failed = entry.status != "ok" and entry.ended_run_in_failure
    if standing:
        is_settled = (has_failed or entry.status == "ok") and _rank(entry) >= _rank(standing)
        record.earlier_failure = None if is_settled else standing
    if has_failed:
        record.failures += 1
    elif entry.status == "ok" and (
        record.good_times or (entry.finished - entry.started) * _TIMES_THE_USUAL > _SOONEST_STUCK
    ):
        times = (*record.good_times, entry.finished - entry.started)[-_RECENT_RUNS:]
        record.good_times = times if max(times) * _TIMES_THE_USUAL > _SOONEST_STUCK else ()


def _rank(entry: Entry) -> int:
    """A run that was forced for a time to come counts for when it ran."""
    return min(entry.tick, entry.finished)


def stuck_at(record: Record, run: RunState, warn_after: int | None) -> int:
    """When the attempt will be stuck, as far as can be known. Waiting for a retry is never being stuck."""
    if warn_after:
        return run.started + warn_after
    usual = _TIMES_THE_USUAL * max(record.good_times) if record.good_times else 0
    return run.started + max(_SOONEST_STUCK if run.cost_a_tick else _STUCK_WITHOUT_COST, usual)
