"""Going on after the store failed: how long to wait, and how to put back a record that it lost."""

from cronkit.durations import MINUTE, SECOND
from cronkit.policy.alerts import event_data
from cronkit.policy.decision import Decision, working_copy
from cronkit.policy.events import Restore
from cronkit.policy.leases import lease_length
from cronkit.policy.records import FENCES_PER_MS, Entry, Plan, Record
from cronkit.policy.ticks import PAUSED
from cronkit.policy.timing import fresh_tick

# After each of these, nothing is claimed for a moment, so that holders can first renew, store results or restore.
QUIET_AFTER_OUTAGE = SECOND
QUIET_AFTER_CREATION = SECOND // 2
QUIET_AFTER_CLOCK_JUMP = 5 * SECOND

_MAY_BE_UNTOLD = MINUTE
"""The alert of a failure this recent may have been lost with it, before anyone was told."""


def task_hold(lease: int | None, *, paced: bool, emptied: bool) -> int:
    """How long a handler's tasks wait after a loss of data, since the store may have forgotten who runs them.

    In an emptied store every task is new, so only a paced one could clash with another.
    """
    return lease_length(Plan(), lease) if paced or not emptied else 0


def is_behind(stored: Record, known: Record, runner: str) -> bool:
    """Whether `stored` lacks something that `runner` knew. In a sound store a record never falls behind."""
    has_less = stored.changes < known.changes or _progress(stored) < _progress(known)
    return has_less and not _has_rival_attempt(stored, known, runner)


def _has_rival_attempt(stored: Record, known: Record, runner: str) -> bool:
    """Whether `known` seems the newer, though the store has an attempt that it knows nothing of.

    Then the two went separate ways: `known` was read from a deposed primary, and its claim was never confirmed or
    started. Restoring it would run the tick twice. Only the holder of a claim knows that it was confirmed.
    """
    if known.holder == runner or _progress(stored) > _progress(known):
        return False
    if stored.holder and stored.fence > (known.last.fence if known.last else 0):
        return stored.fence < known.fence or known.holder not in (None, stored.holder)
    return _is_newer(stored.last, known.last)


def _is_newer(result: Entry | None, other: Entry | None) -> bool:
    """An attempt's real result is newer than its being given up as lost."""
    if result is None or other is None:
        return result is not None
    return (result.fence, result.status != "lost") > (other.fence, other.status != "lost")


def _progress(record: Record) -> tuple[int, bool, int]:
    return record.fence, record.holder is None, record.changes


def restore(decision: Decision, event: Restore) -> None:
    stored, known = decision.record, event.known
    restored_by_another = stored.held_until > known.held_until
    if _has_rival_attempt(stored, known, event.runner):
        if not restored_by_another:
            _hold(stored, event, decision.now)
        return
    # A tie goes to `known`: a blank record ties with a new job, and another's restore counts as a change.
    if _progress(stored) <= _progress(known):
        decision.record = working_copy(known)
        decision.record.paused = known.paused or (stored.paused and restored_by_another)
        if known.last and not known.task and _is_newer(known.last, stored.last):
            decision.keep(known.last)  # The record has moved past it, so nothing else would put it in the history.
            if known.last.ended_run_in_failure and decision.now < known.last.finished + _MAY_BE_UNTOLD:
                decision.alert = event_data("failure", known, known.last)
    elif stored.changes < known.changes:
        _merge(stored, known)
    elif restored_by_another:
        return
    record = decision.record
    record.changes = max(stored.changes, known.changes)
    record.last_tick = max(record.last_tick, _settled_until(stored), _settled_until(known))
    record.last_success = max((one.last_success for one in (stored, known) if one.last_success), default=None)
    if record.plan.schedule and record.next_tick is not None and record.next_tick <= record.last_tick:
        record.next_tick = fresh_tick(record, record.last_tick)
    _hold(record, event, decision.now)


def _settled_until(record: Record) -> int:
    """Ticks up to here may have run, or fell in a pause. The record that is kept must account for later ones itself."""
    if record.not_run and record.not_run.error == PAUSED:
        return record.last_tick
    return min(record.last_tick, record.fence // FENCES_PER_MS)


def _merge(stored: Record, known: Record) -> None:
    """A runner that knew nothing has moved on from the damaged record, so each side has something to keep."""
    stored.paused = stored.paused or known.paused
    stored.skipped, stored.missed = max(stored.skipped, known.skipped), max(stored.missed, known.missed)
    waiting = {*known.due_ticks, known.queued}
    stored.due_ticks = tuple(tick for tick in stored.due_ticks if tick > known.last_tick or tick in waiting)
    if known.holder:
        stored.reaped = known.run  # Too late to reclaim, but its result is still recorded.


def _hold(record: Record, event: Restore, now: int) -> None:
    """Without a live lease of its own, this runner cannot rule out a holder that it never heard from."""
    run = record.run
    sure = run and run.holder == event.runner and now < run.until
    wait = 0 if sure else lease_length(record.plan, event.lease)
    record.held_until = max(now + wait, event.known.held_until + 1)
    if run and run.holder:
        run.until = max(run.until, now + run.lease)
