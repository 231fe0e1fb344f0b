"""Every scheduling rule, as plain functions with no I/O and no clock. `decide` applies an event to a record."""

from collections.abc import Callable
from typing import Any

from cronkit.policy import attempts, events, recovery, steering
from cronkit.policy.decision import Decision, working_copy
from cronkit.policy.events import RecordEvent
from cronkit.policy.records import Record

_RULES: dict[type[RecordEvent], Callable[[Decision, Any], None]] = {
    events.Wake: attempts.wake,
    events.Renew: attempts.renew,
    events.Finish: attempts.finish,
    events.Release: attempts.release,
    events.HandBack: attempts.hand_back,
    events.Declare: steering.declare,
    events.Drop: steering.drop,
    events.Trigger: steering.trigger,
    events.Abort: steering.abort,
    events.Pause: steering.pause,
    events.Resume: steering.resume,
    events.Cancel: steering.cancel,
    events.Retry: steering.retry,
    events.Replace: steering.replace_task,
    events.Restore: recovery.restore,
}


def decide(record: Record, event: RecordEvent, now: int) -> Decision | None:
    """What `event` makes of `record`, which is left as it is. None if nothing changes."""
    decision = Decision(working_copy(record), now)
    _RULES[type(event)](decision, event)
    if decision.record == record:
        return None
    decision.record.changes += 1
    return decision
