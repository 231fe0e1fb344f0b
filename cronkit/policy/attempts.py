"""The life of a run: claim, renew, finish, retry."""

from msgspec.structs import replace

from cronkit.policy import ticks
from cronkit.policy.alerts import event_data
from cronkit.policy.decision import Decision
from cronkit.policy.events import Finish, HandBack, Release, Renew, Wake
from cronkit.policy.leases import lease_length
from cronkit.policy.records import FENCES_PER_MS, Entry, Record, RunState
from cronkit.policy.timing import CLOCK_SLACK, retry_time, start_time
from cronkit.policy.track_record import note_result, stuck_at

LEASE_ENDED = "its runner fell silent and the lease ended"


def wake(decision: Decision, event: Wake) -> None:
    record, now = decision.record, decision.now
    if (run := record.run) and run.holder:
        if now < run.until:
            return
        _conclude(decision, run, Finish(record.fence, "lost", run.started, now, event.backoff, LEASE_ENDED))
        record.reaped = run
    if now < record.held_until or now < record.kept_until or (record.task and record.task.end):
        return
    if run := record.run:
        retry_at = retry_time(record)
        ticks.apply_overlap(decision, now if retry_at is None else min(now, retry_at))
        if run.abort:
            abandon(decision, run, run.abort)
        elif retry_at is None or now < retry_at:
            return
    ticks.apply_catch_up(decision, now)
    if record.run is None:
        record.run = _next_run(decision)
    if run := record.run:
        run.holder, run.started, run.lease = event.runner, now, lease_length(record.plan, event.lease)
        run.until, record.kept_until = now + run.lease, 0
        run.fence = record.fence = max(record.fence + 1, now * FENCES_PER_MS)
        decision.started = True
    elif record.next_tick is None and not record.due_ticks:
        ticks.pause_between_runs(decision)
        end_task_if_done(decision)


def _next_run(decision: Decision) -> RunState | None:
    record, now = decision.record, decision.now
    ticks.expire(decision)
    generation = record.task.generation if record.task else 0
    # The older goes first, or a job that is always behind would never get to its trigger.
    trigger_first = record.triggers and record.due_ticks and record.triggers[0] < record.due_ticks[0]
    if record.due_ticks and not trigger_first and start_time(record, record.due_ticks[0]) <= now:
        tick, record.due_ticks = record.due_ticks[0], record.due_ticks[1:]
        return RunState(tick, now, generation=generation)
    if record.triggers:
        tick, record.triggers = record.triggers[0], record.triggers[1:]
        return RunState(tick, now, manual=True, generation=generation)
    return None


def held_run(record: Record, fence: int) -> RunState | None:
    """The run, if the attempt with this fence still has the lock."""
    return record.run if record.fence == fence and record.holder else None


def lease_end(record: Record, fence: int) -> int | None:
    """Until when the attempt with this fence has the lock, for itself or for what it left running."""
    if run := held_run(record, fence):
        return run.until
    return record.kept_until if record.fence == fence and record.kept_until else None


def must_run_alone(record: Record) -> bool:
    """A run that was lost with a shared worker gets one to itself, so that only the culprit is lost again."""
    run, last = record.run, record.last
    return run is not None and run.attempt - 1 > run.retries_used and last is not None and last.status == "lost"


def renew(decision: Decision, event: Renew) -> None:
    if run := held_run(decision.record, event.fence):
        run.until = max(run.until, decision.now + run.lease)
        run.progress = event.progress
        ticks.apply_overlap(decision, decision.now)
        if not run.is_stuck and decision.now >= stuck_at(decision.record, run, event.warn_after):
            if not run.was_stuck:
                decision.alert = event_data("stuck", decision.record, run, decision.now - run.started)
            run.is_stuck = run.was_stuck = True
    elif until := lease_end(decision.record, event.fence):
        decision.record.kept_until = max(until, decision.now + event.lease)


def release(decision: Decision, event: Release) -> None:
    if decision.record.fence == event.fence:
        decision.record.kept_until = 0


def hand_back(decision: Decision, event: HandBack) -> None:
    record = decision.record
    if not (run := held_run(record, event.fence)):
        return
    run.holder, run.until = None, run.started
    if run.abort or run.superseded:
        abandon(decision, run, run.abort or "replaced")
    elif run.attempt == 1 and not run.manual:
        record.run, record.due_ticks = None, (run.tick, *record.due_ticks)


def finish(decision: Decision, event: Finish) -> None:
    record = decision.record
    if run := held_run(record, event.fence):
        _conclude(decision, run, event)
        if event.keeps_lock:
            record.kept_until = run.until
    elif record.reaped and record.reaped.fence == event.fence and event.status != "lost":
        _accept_late_result(decision, record.reaped, event)


def _conclude(decision: Decision, run: RunState, event: Finish) -> None:
    record = decision.record
    if event.status == "lost":
        ticks.apply_catch_up(decision, decision.now)
    else:
        ticks.apply_overlap(decision, event.finished)
    delay = _retry_delay(run, event)
    entry = _entry(run, event, None if delay is None else event.finished + delay)
    _record_attempt(decision, entry)
    if entry.retry_at is None:
        _end_run(decision)
    else:
        retries_used = run.retries_used + (not _is_free(event))
        record.run = retry = RunState(run.tick, entry.retry_at, run.manual, run.attempt + 1, retries_used)
        retry.was_stuck, retry.generation, retry.inputs = run.was_stuck, run.generation, run.inputs


def _is_free(event: Finish) -> bool:
    return event.status == "interrupted" or event.is_blameless


def _retry_delay(run: RunState, event: Finish) -> int | None:
    if event.backoff is None or event.status in ("ok", "aborted") or run.abort or run.superseded:
        return None
    if _is_free(event):
        return 0
    if run.retries_used >= len(event.backoff):
        return None
    return event.backoff[run.retries_used] if event.delay is None else event.delay


def _accept_late_result(decision: Decision, run: RunState, event: Finish) -> None:
    """A runner that was cut off has a result. A success stands, unless another attempt has begun since."""
    record, entry = decision.record, _entry(run, event, None)
    record.reaped = None
    if event.status != "ok":
        decision.keep(entry)
    elif record.fence != event.fence or (record.run and record.run.tick != run.tick):
        decision.note_attempt(entry)
        if record.earlier_failure and record.earlier_failure.tick <= entry.tick:
            record.earlier_failure = None
        _note_success(decision, entry)
    else:
        _record_attempt(decision, entry)
        if record.run:
            _end_run(decision)
        elif record.task and record.task.end == "failed":
            record.task.end = "ok"


def _entry(run: RunState, event: Finish, retry_at: int | None) -> Entry:
    return Entry(
        event.status,
        run.tick,
        event.started,
        event.finished,
        event.error,
        run.attempt,
        run.holder,
        event.fence,
        run.manual,
        retry_at,
        result=event.result,
        generation=run.generation,
    )


def _record_attempt(decision: Decision, entry: Entry) -> None:
    decision.note_attempt(entry)
    # A task's newest attempt already ends its own history, so a large result is not stored twice.
    note_result(decision.record, entry if entry.result is None else replace(entry, result=None))
    if entry.status == "ok":
        _note_success(decision, entry)
    elif entry.ended_run_in_failure:
        decision.alert = event_data("failure", decision.record, entry)


def _note_success(decision: Decision, entry: Entry) -> None:
    record = decision.record
    # Jobs read this to learn what is done, so a backfill never moves it back, nor a rehearsal ahead.
    if entry.tick <= decision.now + CLOCK_SLACK:
        record.last_success = max(entry.tick, record.last_success or entry.tick)
    if record.failures and not record.failure:
        decision.alert = event_data("recovery", record, replace(entry, result=None))
        record.failures = 0


def abandon(decision: Decision, run: RunState, reason: str) -> None:
    """End a run that is waiting for its next attempt."""
    now = decision.now
    _record_attempt(decision, _entry(run, Finish(decision.record.fence, "aborted", now, now, error=reason), None))
    _end_run(decision)


def _end_run(decision: Decision) -> None:
    decision.record.run = None
    ticks.pause_between_runs(decision)
    end_task_if_done(decision)


def end_task_if_done(decision: Decision) -> None:
    record, task = decision.record, decision.record.task
    if task is None or task.end or record.run:
        return
    one_off = record.plan.schedule is None
    more_to_run = not one_off or record.next_tick is not None or record.due_ticks
    if more_to_run and task.cancel_reason is None:
        return
    last = record.not_run or record.last
    if not more_to_run and last and last.status == "ok" and last.tick == record.last_tick:
        task.end = "ok"
    elif task.cancel_reason is not None or (last and last.status == "aborted"):
        task.end = "cancelled"
    else:
        task.end = "expired" if last and last.status == "missed" else "failed"
    if one_off and record.next_tick is not None:
        record.last_tick = record.next_tick
    task.ended = decision.now
    record.next_tick, record.due_ticks, record.queued, record.triggers = None, (), None, ()
