"""Accounting for ticks: each one ends up waiting to run, skipped or missed."""

from itertools import takewhile
from typing import Literal

from cronkit.durations import format_ms
from cronkit.policy.decision import Decision
from cronkit.policy.records import Entry, Record
from cronkit.policy.timing import draw, next_tick_time, schedule_of, start_time
from cronkit.schedules import Between

MOST_WAITING = 1000
PAUSED = "paused"
REPLACED = "replaced by a newer tick"


def apply_catch_up(decision: Decision, until: int, *, jitter_passed: bool = True) -> None:
    """Account for ticks that came while no run was in their way, as the `catch_up` option says."""
    record = decision.record
    keep = MOST_WAITING if record.plan.catch_up == "all" else 1
    count, ticks = _take(record, until, keep + 1, jitter_passed)
    if record.run and not count and not record.paused:
        return  # A queued tick stays queued, so that a newer one can take its place.
    waiting = record.due_ticks if record.queued is None else (*record.due_ticks, record.queued)
    count, ticks = count + len(waiting), waiting + ticks
    record.due_ticks, record.queued = (), None
    if record.paused:
        if count:
            _not_run(decision, "skipped", PAUSED, count, ticks[-1])
        return
    record.due_ticks = ticks[-keep:]
    if count > keep:
        _not_run(decision, "missed", "no runner could start it in time", count - keep, ticks[-keep - 1])


def apply_overlap(decision: Decision, until: int) -> None:
    """Account for ticks that came during the present run, as the `overlap` option says."""
    record = decision.record
    if record.next_tick is None or record.next_tick > until:  # The usual case, without the cost of jitter.
        return
    plan, due = record.plan, next_tick_time(record)
    if due is None or due > until:
        return
    working_off_backlog = record.due_ticks and plan.catch_up == "all"
    if plan.overlap == "replace" and record.run and not record.paused and not working_off_backlog:
        record.run.abort = record.run.abort or REPLACED
    if record.paused or record.due_ticks:  # Behind a backlog, a new tick joins it: dropping it would leave a hole.
        apply_catch_up(decision, until)
        return
    count, ticks = _take(record, until, 2)
    if plan.overlap != "skip":
        count -= record.queued is None
        newest, ticks = ticks[-1], (record.queued or 0, *ticks[:-1])
        record.queued = newest
    if count:
        _not_run(decision, "skipped", "overlap", count, ticks[-1])


def expire(decision: Decision) -> None:
    """Give up on due ticks that would start too late."""
    record, expires = decision.record, decision.record.plan.expires
    if expires is None:
        return
    late = list(takewhile(lambda tick: decision.now > start_time(record, tick) + expires, record.due_ticks))
    if late:
        record.due_ticks = record.due_ticks[len(late) :]
        _not_run(decision, "missed", f"expired: more than {format_ms(expires)} late", len(late), late[-1])


def miss_due_ticks(decision: Decision, reason: str) -> None:
    if due := decision.record.due_ticks:
        decision.record.due_ticks = ()
        _not_run(decision, "missed", reason, len(due), due[-1])


def pause_between_runs(decision: Decision) -> None:
    """Set the next tick of a `between` schedule, counting from now."""
    record = decision.record
    schedule = schedule_of(record.plan)
    if isinstance(schedule, Between):
        pause = schedule.low_ms + draw(record, decision.now, schedule.high_ms - schedule.low_ms + 1)
        record.next_tick = max(decision.now + pause, decision.now + 1, record.last_tick + 1)


def _take(record: Record, until: int, most: int, jitter_passed: bool = True) -> tuple[int, tuple[int, ...]]:
    """Move past the ticks that are due by `until`. Return how many there were, and the newest of them."""
    first, due = record.next_tick, next_tick_time(record)
    if first is None or due is None or (due if jitter_passed else first) > until:
        return 0, ()
    schedule = schedule_of(record.plan)
    following = schedule.next_ms(first) if schedule else None
    if schedule is None or following is None or following > until:
        record.last_tick, record.next_tick = first, following
        return 1, (first,)
    newest = schedule.last_ms(first, until)[0]
    if jitter_passed and start_time(record, newest) > until:
        until = newest - 1
    ticks = (first, *schedule.last_ms(first, until, most))[-most:]
    record.last_tick, record.next_tick = ticks[-1], schedule.next_ms(until)
    return 1 + schedule.count_ms(first, until), ticks


def _not_run(decision: Decision, status: Literal["skipped", "missed"], reason: str, count: int, newest: int) -> None:
    if (run := decision.record.run) and run.holder and reason != PAUSED:
        run.cost_a_tick = True
    decision.note_ticks_not_run(Entry(status, newest, decision.now, decision.now, reason, count=count))
