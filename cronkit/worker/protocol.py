"""What the coordinator and its workers say to each other, always in batches."""

import signal
from collections.abc import Collection

from msgspec import Struct, field

from cronkit.definitions.definition import Definition
from cronkit.policy.alerts import EventData
from cronkit.policy.records import Outcome, Plan
from cronkit.storage.output import Text
from cronkit.worker.fingerprints import fingerprint

SHOW_STACKS = signal.SIGURG
"""Makes a worker print its threads' stacks, even while one of them holds the GIL."""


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
    capture: bool
    is_async: bool
    concurrency: int
    pace: tuple[int, int] | None
    warn_after: int | None
    heartbeat: str | None
    module: str
    code: int
    """A checksum."""


def spec_of(one: Definition) -> Spec:
    when, shown = one.schedule, (one.capture, one.warn_after, one.heartbeat is not None)
    plan = Plan(when.text, when.tz, one.overlap, one.catch_up, one.expires, one.jitter, *shown) if when else None
    backoff, is_async = one.backoff.delays if one.backoff else None, one.parameters.is_async
    running = one.lease, one.timeout, one.isolate, one.capture, is_async, one.concurrency, one.pace
    return Spec(one.name, plan, backoff, *running, one.warn_after, one.heartbeat, *fingerprint(one.fn))


class Started(Message):
    """A process's first message."""

    pid: int


class Manifest(Message):
    """All that the coordinator knows of the app."""

    app: str
    """Its target."""
    folder: bytes
    """Where its code is, if that is known. A path need not be valid text."""
    url: str
    namespace: str
    specs: list[Spec]
    hooks: Collection[str]
    """The events that have any."""
    libraries: dict[str, int] = field(default_factory=dict)
    """The size of each file that the import loaded from disk."""


class LoadFailed(Message):
    """The app cannot be loaded."""

    reason: str


class Undeclared(Message):
    """A later import did not declare these, which the first one did."""

    names: list[str]


class CanFork(Message):
    """The process has become the template. From now on it is sent only requests to fork."""


class CannotFork(Message):
    reason: str


class ForkExited(Message):
    """From the template, about the worker that it forked for the request with this number."""

    number: int
    code: int


class Ready(Message):
    """The worker's `startup` hooks have finished."""


class Done(Message):
    """An attempt's function has ended. The times are uptimes."""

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
    ran_to_end: bool = False
    """It returned untouched by that signal."""
    leftovers: str | None = None
    """Words for what it left running. If there is any, `Cleared` follows."""
    was_shown: bool = False
    """The app's logging has put its traceback where the runner's own log goes."""
    was_rewritten: bool = False
    """The app's logging may have hidden part of its traceback."""


class Cleared(Message):
    """What an attempt is known to have left running has ended."""

    key: str
    needs_exit: bool
    """The shared worker has threads that may still be doing its work."""


class Stopping(Message):
    """The answer to `Stop`, for an attempt that has the process to itself."""

    key: str


class Stack(Message):
    """The answer to `ShowStack`."""

    key: str
    words: str
    text: str | None


class Detached(Message):
    """An attempt's subprocesses that have left the worker's session, and so would not die with it."""

    key: str
    pids: list[int]


class Output(Message):
    """What an attempt has printed since the last such message."""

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


class HooksCalled(Message):
    """Every hook for this stored alert has returned or raised."""

    alert_key: str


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
    is_alone: bool = False
    """It has the process to itself."""
    generation: int = 0


class LoadTarget(Message):
    """The first message from `cronkit run` to a process that is to import the app."""

    target: bytes
    url: str | None
    namespace: str | None
    token: str
    """The same for all of the runner's processes."""
    logs_json: bool
    sources: dict[str, tuple[float, bytes]]
    """The app's files as the runner found them: by path, the time of the last change and the text."""
    first: Manifest | None = None
    """What the first import found, unless this is the first."""
    may_fork: bool = False


class LoadCode(Message):
    """The same from an embedded runner, which has no target to import."""

    url: str
    namespace: str
    script: str | None
    """The host's main script, if the code is there."""
    package: str | None
    """The script's, under `python -m`."""
    code: bytes
    """Pickled definitions and `around` functions."""
    may_fork: bool = False


class Stop(Message):
    key: str
    reason: str


class ShowStack(Message):
    key: str
    words: str
    """Why it is wanted, as in "timed out"."""


class CallHooks(Message):
    data: EventData
    alert_key: str | None = None
    """If it is stored until they have been called."""


class Poll(Message):
    """Sent each second to a busy worker, which reports progress and output, and looks for a blocked loop."""


class Quit(Message):
    pass


FromWorker = (
    (Started | Manifest | LoadFailed | Undeclared | CanFork | CannotFork | ForkExited | Ready)
    | (Done | Cleared | Stopping | Stack | Detached | ProgressUpdate | Output)
    | (SignalAborted | HooksCalled | Warn)
)
Load = LoadTarget | LoadCode
ToWorker = Start | Load | Stop | ShowStack | CallHooks | Poll | Quit
