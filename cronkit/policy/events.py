"""Everything that can happen to a record."""

from msgspec import Struct

from cronkit.policy.records import Outcome, Plan, Record


class RecordEvent(Struct, frozen=True, gc=False):
    pass


class Wake(RecordEvent, frozen=True):
    """The record's time has come, on a runner that has its code."""

    runner: str
    backoff: tuple[int, ...] | None = None
    lease: int | None = None
    """None for the default."""


class Renew(RecordEvent, frozen=True):
    """The holder is alive."""

    fence: int
    progress: tuple[float, float | None] | None = None
    lease: int = 0
    """Used once the attempt's result is stored, when the record no longer has it."""
    warn_after: int | None = None


class Finish(RecordEvent, frozen=True):
    """An attempt has a result."""

    fence: int
    status: Outcome
    started: int
    finished: int
    backoff: tuple[int, ...] | None = None
    """None if the run must not be tried again."""
    error: str | None = None
    result: bytes | None = None
    delay: int | None = None
    """Stands in for the backoff's next delay, where that depends on the error or on chance."""
    is_blameless: bool = False
    """It was lost with a worker that it shared, so it uses up no retry."""
    keeps_lock: bool = False
    """Something that it started is still running. `Release` follows."""


class Release(RecordEvent, frozen=True):
    """What a finished attempt left running has ended."""

    fence: int


class HandBack(RecordEvent, frozen=True):
    """The holder never started the attempt that it claimed."""

    fence: int


class Declare(RecordEvent, frozen=True):
    plan: Plan
    app: str
    is_served_once: bool = False


class Drop(RecordEvent, frozen=True):
    pass


class Restore(RecordEvent, frozen=True):
    """The store lost data, and a runner remembers this."""

    known: Record
    runner: str
    lease: int | None = None


class Trigger(RecordEvent, frozen=True):
    tick: int


class Abort(RecordEvent, frozen=True):
    reason: str


class Pause(RecordEvent, frozen=True):
    pass


class Resume(RecordEvent, frozen=True):
    pass


class Cancel(RecordEvent, frozen=True):
    reason: str


class Retry(RecordEvent, frozen=True):
    pass


class Replace(RecordEvent, frozen=True):
    """A task is added under the key of an unfinished one."""

    new: Record
    keep: bool = False
    is_delayed: bool = False
    """Its time counts from now, so it is a new one whatever it comes to."""
    by_itself: bool = False
    """The task's own running attempt adds it."""
