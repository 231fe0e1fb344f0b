"""The events that someone must be told of, and how often an alert URL is told."""

from typing import Literal

from msgspec import Struct

from cronkit.definitions.hooks import EventName
from cronkit.durations import HOUR
from cronkit.policy.records import Entry, Record, RunState

Channel = Literal["hook", "url"]
ALERT_EVENTS = frozenset({"failure", "stuck", "recovery"})

QUIET_FOR = HOUR
_MOST_POSTS = 6


class EventData(Struct, frozen=True, array_like=True, gc=False):
    """An event of a run, with all that its hooks are told. One of `ALERT_EVENTS` is stored until they have been."""

    event: EventName
    name: str
    task_id: str | None
    tz: str
    tick: int
    generation: int
    attempt: int
    failures: int
    entry: Entry | None = None
    lasted: int | None = None
    """For a run that is stuck."""
    traceback: str | None = None
    app: str = ""
    handovers: int = 0
    """How often it has passed from one runner to another."""


def event_data(event: EventName, record: Record, about: Entry | RunState, lasted: int | None = None) -> EventData:
    run = record.plan.tz, about.tick, about.generation, about.attempt
    entry, task_id = about if isinstance(about, Entry) else None, record.task.id if record.task else None
    return EventData(event, record.name, task_id, *run, record.failures, entry, lasted)


class LastPost(Struct, frozen=True, array_like=True):
    """What the alert URL was last told of a job or a handler."""

    event: EventName
    at: int
    since: int
    count: int
    """How many posts there have been `since`."""


def next_post(last: LastPost | None, event: EventName, now: int) -> LastPost | None:
    """None if the event is not worth a post. A job that goes wrong and recovers by turns ends on bad news."""
    if last is None:
        return LastPost(event, now, now, 1)
    since, count = (last.since, last.count) if now < last.since + QUIET_FOR else (now, 0)
    is_repeat = event == last.event and now < last.at + QUIET_FOR
    # Past the limit, only the first bad news after a recovery is posted.
    if is_repeat or (count >= _MOST_POSTS and last.event != "recovery"):
        return None
    return LastPost(event, now, since, count + 1)
