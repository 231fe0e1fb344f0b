"""Putting a record back after the store lost data."""

from cronkit.policy.decision import Decision, working_copy
from cronkit.policy.events import Restore
from cronkit.policy.records import Record
from cronkit.policy.timing import default_lease, first_tick


def is_behind(stored: Record, known: Record) -> bool:
    """Whether `stored` lacks something that `known` had. In a sound store a record never falls behind."""
    return _progress(stored) < _progress(known)


def _progress(record: Record) -> tuple[int, bool, int]:
    return record.fence, record.holder is None, record.changes


def restore(decision: Decision, event: Restore) -> None:
    stored, known = decision.record, event.known
    if is_behind(stored, known):
        decision.record = working_copy(known)
        decision.record.paused = known.paused or (stored.paused and stored.held_until > known.held_until)
    elif stored.held_until > known.held_until:
        return  # Another runner has restored it.
    record = decision.record
    record.changes = max(stored.changes, known.changes)
    record.last_tick = max(stored.last_tick, known.last_tick)
    if record.plan.schedule and record.next_tick is not None and record.next_tick <= record.last_tick:
        record.next_tick = first_tick(record.plan, record.last_tick)
    if record.run and record.run.holder:
        record.run.until = max(record.run.until, decision.now + record.run.lease)
    if record.holder == event.runner:
        record.held_until = max(decision.now, known.held_until + 1)
    else:
        # Someone whom this runner never heard from may be running it.
        record.held_until = decision.now + (event.lease or default_lease(record.plan))
