"""What the coordinator and its workers say to each other, always in batches."""

from collections.abc import Collection

from msgspec import Struct

from cronkit.definitions.definition import Definition
from cronkit.definitions.hooks import EventName
from cronkit.policy.records import Entry, Outcome, Plan
from cronkit.storage.output import Text


class Message(Struct, tag=True, array_like=True, gc=False):
    pass


class Spec(Struct, array_like=True, gc=False):
    """A job or a task handler, less its code."""

    name: str
    plan: Plan | None
    """None for a task handler."""
    backoff: tuple[int, ...] | None
    lease: int | None
    timeout: int | None
    isolate: bool
    is_async: bool
    concurrency: int
    pace: tuple[int, int] | None


def spec_of(one: Definition) -> Spec:
    when = one.schedule
    plan = Plan(when.text, when.tz, one.overlap, one.catch_up, one.expires, one.jitter) if when else None
    backoff = one.backoff.delays if one.backoff else None
    is_async = one.parameters.is_async
    return Spec(one.name, plan, backoff, one.lease, one.timeout, one.isolate, is_async, one.concurrency, one.pace)


class Manifest(Message):
    """All that the coordinator knows of the app."""

    app: str
    """Its name, by which a deploy knows the jobs that earlier ones declared."""
    url: str
    namespace: str
    specs: list[Spec]
    hooks: Collection[str]
    """The events that have any."""


class LoadFailed(Message):
    """The app cannot be loaded."""

    reason: str


class Ready(Message):
    pass


class Done(Message):
    """An attempt's code has stopped. The times are uptimes."""

    key: str
    started: float
    ended: float
    status: Outcome = "ok"
    result: bytes | None = None
    error: str | None = None
    traceback: str | None = None
    no_retry: bool = False
    delay: int | None = None
    output: Text | None = None
    signal_reason: str | None = None
    """If its signal was set by then."""


class Output(Message):
    key: str
    text: Text


class ProgressUpdate(Message):
    key: str
    done: float
    total: float | None


class SignalAborted(Message):
    """The `signal` of these jobs was aborted."""

    names: list[str]
    reason: str


class FailureHooksCalled(Message):
    """The hooks have been called for the oldest `failure` that the worker was told of."""


class Warn(Message):
    text: str


class Start(Message):
    key: str
    name: str
    tick: int
    tz: str
    attempt: int
    fence: int
    last_success: int | None
    retries_used: int
    args: bytes | None = None
    tags: dict[str, list[str]] | None = None


class LoadCode(Message):
    """An embedded runner's first message to an isolated worker, which has no target to import."""

    url: str
    namespace: str
    script: str | None
    """The host's main script, if the code is there."""
    package: str | None
    """The script's, under `python -m`."""
    code: bytes
    """Pickled definitions and `around` functions."""


class Stop(Message):
    key: str
    reason: str


class CallHooks(Message):
    event: EventName
    key: str
    name: str
    tz: str
    tick: int
    attempt: int
    entry: Entry | None
    is_repeat: bool = False


class Poll(Message):
    """Sent each second to a busy worker, which reports progress and output, and looks for a blocked loop."""


class Quit(Message):
    pass


FromWorker = Manifest | LoadFailed | Ready | Done | ProgressUpdate | Output | SignalAborted | FailureHooksCalled | Warn
ToWorker = Start | LoadCode | Stop | CallHooks | Poll | Quit
