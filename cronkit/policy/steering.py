"""What operators, deploys and the task calls do to a record."""

import msgspec

from cronkit.durations import SECOND
from cronkit.policy import ticks
from cronkit.policy.attempts import abandon, end_task_if_done
from cronkit.policy.decision import Decision
from cronkit.policy.deploys import may_run
from cronkit.policy.events import Abort, Cancel, Declare, Drop, Pause, Replace, Resume, Retry, Trigger
from cronkit.policy.records import Plan, Record, RunState, Task
from cronkit.policy.timing import fresh_tick


def declare(decision: Decision, event: Declare) -> None:
    record = decision.record
    is_another_apps = record.app != event.app and not may_run(record, event.plan)
    _change_plan(decision, event.plan)
    if is_another_apps:
        ticks.miss_due_ticks(decision, f"they were on the schedule of the app {record.app!r}")
    record.app, record.dropped, record.is_served_once = event.app, None, event.is_served_once


def _change_plan(decision: Decision, plan: Plan) -> None:
    record = decision.record
    if (plan.schedule, plan.tz) == (record.plan.schedule, record.plan.tz):
        record.plan = plan
        return
    ticks.apply_catch_up(decision, decision.now, jitter_passed=False)  # What was due under the old schedule is kept.
    record.plan = plan
    record.next_tick = fresh_tick(record, decision.now)


def drop(decision: Decision, event: Drop) -> None:
    decision.record.dropped = decision.record.dropped or decision.now


def trigger_tick(now: int) -> int:
    """The tick of a run that is asked for now. A whole second could be a scheduled tick, and share its run id."""
    return now + (now % SECOND == 0)


def trigger(decision: Decision, event: Trigger) -> None:
    record = decision.record
    if event.tick not in record.triggers and len(record.triggers) < ticks.MOST_WAITING:
        record.triggers += (event.tick,)


def abort(decision: Decision, event: Abort) -> None:
    if (run := decision.record.run) is None:
        return
    if run.holder:
        run.abort = run.abort or event.reason
    else:
        ticks.apply_overlap(decision, min(decision.now, run.until))
        abandon(decision, run, event.reason)


def pause(decision: Decision, event: Pause) -> None:
    decision.record.paused = True


def resume(decision: Decision, event: Resume) -> None:
    record = decision.record
    if not record.paused:
        return
    ticks.apply_catch_up(decision, decision.now, jitter_passed=False)
    record.paused = False
    if record.run and not record.holder:
        record.run.until = max(record.run.until, decision.now)  # A retry that the pause held is not late.
    if record.next_tick is None and record.run is None:
        record.next_tick = fresh_tick(record, decision.now)


def cancel(decision: Decision, event: Cancel) -> None:
    task = decision.record.task
    if task and not task.end and task.cancel_reason is None:
        task.cancel_reason = event.reason
        if decision.record.holder:
            abort(decision, Abort(event.reason))
        else:
            decision.record.run = None
            end_task_if_done(decision)


def retry(decision: Decision, event: Retry) -> None:
    """Give a task another go, now. One that succeeded, is running or has yet to be tried is left alone."""
    record, task, now = decision.record, decision.record.task, decision.now
    if task is None or task.end == "ok" or record.holder:
        return
    if record.run:
        record.run.until = min(record.run.until, now)
    elif task.end:
        task.end, task.ended, task.cancel_reason = None, 0, None
        if record.plan.schedule:
            record.next_tick = fresh_tick(record, now)
        else:
            attempt = record.last.attempt + 1 if record.last else 1
            record.run = RunState(record.last_tick, now, manual=True, attempt=attempt, generation=task.generation)
    elif record.plan.schedule and (last := record.failure or record.last) and last.status != "ok":
        trigger(decision, Trigger(last.tick))


def cancellation_of(record: Record, fence: int) -> str | None:
    """Why the task's attempt with this fence was cancelled, if it was."""
    if record.run and record.run.fence == fence and record.run.abort:
        return record.run.abort
    return record.task.cancel_reason if record.task else None


def replace_task(decision: Decision, event: Replace) -> None:
    record, task, new = decision.record, decision.record.task, event.new
    if task is None or new.task is None or task.end:
        return
    cancelled = task.cancel_reason is not None
    if event.keep and not cancelled:
        return
    if not cancelled and _is_repeat(record, task, new.task, event):
        return
    run, inputs = record.run, (task.args, task.tags)
    task.args, task.tags, task.cancel_reason = new.task.args, new.task.tags, None
    if record.plan.schedule and new.plan.schedule and not cancelled:
        _change_plan(decision, new.plan)
        return
    record.plan, task.is_untimed, task.generation = new.plan, new.task.is_untimed, task.generation + 1
    record.next_tick = fresh_tick(record, decision.now) if new.plan.schedule else new.next_tick
    record.due_ticks, record.queued, record.triggers = (), None, ()
    if run is None or not run.holder:
        record.run = None
    elif event.by_itself:
        run.inputs = run.inputs or inputs
    else:
        run.superseded = True


def _is_repeat(record: Record, task: Task, new: Task, event: Replace) -> bool:
    """Whether a one-off task is asked for again, with the same time, tags and arguments."""
    if event.is_delayed or event.by_itself or record.plan.schedule or event.new.plan.schedule:
        return False
    time = record.last_tick if record.next_tick is None else record.next_tick
    is_same_time = task.is_untimed if new.is_untimed else event.new.next_tick == time
    return is_same_time and _inputs(task) == _inputs(new)


def _inputs(task: Task) -> bytes:
    """In any order. They are compared as text, since Python takes 1 and true for equal."""
    tags = {name: sorted(set(values)) for name, values in (task.tags or {}).items()}
    return msgspec.json.encode([msgspec.json.decode(task.args), tags], order="sorted")
