"""Putting a record back after the store lost data."""

from cronkit.policy.decision import Decision, working_copy
from cronkit.policy.events import Restore
from cronkit.policy.records import Record
from cronkit.policy.timing import default_lease, fresh_tick


def is_behind(stored: Record, known: Record) -> bool:
    """Whether `stored` lacks something that `known` had. In a sound store a record never falls behind."""
    return stored.changes < known.changes or _progress(stored) < _progress(known)


def _progress(record: Record) -> tuple[int, bool, int]:
    return record.fence, record.holder is None, record.changes


def restore(decision: Decision, event: Restore) -> None:
    stored, known = decision.record, event.known
    restored_by_another = stored.held_until > known.held_until
    # A tie goes to `known`: a blank record ties with a new job, and another's restore counts as a change.
    if _progress(stored) <= _progress(known):
        decision.record = working_copy(known)
        decision.record.paused = known.paused or (stored.paused and restored_by_another)
    elif stored.changes < known.changes:
        _merge(stored, known)
    elif restored_by_another:
        return
    record = decision.record
    record.changes = max(stored.changes, known.changes)
    record.last_tick = max(stored.last_tick, known.last_tick)
    record.last_success = max((one.last_success for one in (stored, known) if one.last_success), default=None)
    if record.plan.schedule and record.next_tick is not None and record.next_tick <= record.last_tick:
        record.next_tick = fresh_tick(record, record.last_tick)
    _hold(record, event, decision.now)


def _merge(stored: Record, known: Record) -> None:
    """A runner that knew nothing has moved on from the damaged record, so each side has something to keep."""
    stored.paused = stored.paused or known.paused
    stored.skipped, stored.missed = max(stored.skipped, known.skipped), max(stored.missed, known.missed)
    not_run = {*known.owed, known.queued}
    stored.owed = tuple(tick for tick in stored.owed if tick > known.last_tick or tick in not_run)
    if known.holder:
        stored.reaped = known.run  # Too late to reclaim, but its result is still recorded.


def _hold(record: Record, event: Restore, now: int) -> None:
    """Without a live lease of its own, this runner cannot rule out a holder that it never heard from."""
    run = record.run
    sure = run and run.holder == event.runner and now < run.until
    wait = 0 if sure else event.lease or default_lease(record.plan)
    record.held_until = max(now + wait, event.known.held_until + 1)
    if run and run.holder:
        run.until = max(run.until, now + run.lease)
