"""What is stored about a job or a task. Times are epoch milliseconds on the store's clock.

The structs are stored as arrays, so the order of their fields is part of the stored format.
"""

from typing import Literal

from msgspec import Struct

Outcome = Literal["ok", "failed", "timed_out", "aborted", "interrupted", "lost"]
EntryStatus = Literal[Outcome, "skipped", "missed"]
TaskEnd = Literal["ok", "failed", "cancelled", "expired"]
TaskStatus = Literal["pending", "running", TaskEnd]

FAILURES = frozenset({"failed", "timed_out", "lost", "interrupted"})
FENCES_PER_MS = 1000
"""A fence is never behind the time of its claim, which keeps fences rising even if the stored one is lost."""


class Plan(Struct, frozen=True, array_like=True, gc=False):
    """When ticks come and what becomes of late ones. It is stored, so the whole fleet follows one plan."""

    schedule: str | None = None
    """None for a one-off task."""
    tz: str = "UTC"
    overlap: Literal["skip", "queue", "replace"] = "skip"
    catch_up: Literal["latest", "all"] = "latest"
    expires: int | None = None
    jitter: int = 0
    capture: bool = True
    """Whether the job's output is stored. This and the next two are here only to be shown."""
    warn_after: int | None = None
    has_heartbeat: bool = False


class Entry(Struct, frozen=True, array_like=True, gc=False):
    """A line of the history: a finished attempt, or consecutive ticks that were skipped or missed."""

    status: EntryStatus
    tick: int
    """For ticks that did not run, the newest."""
    started: int
    finished: int
    error: str | None = None
    """For ticks that did not run, the reason."""
    attempt: int = 0
    runner: str | None = None
    fence: int = 0
    manual: bool = False
    retry_at: int | None = None
    count: int = 1
    result: bytes | None = None
    """JSON."""
    generation: int = 0

    @property
    def ended_run_in_failure(self) -> bool:
        return self.status in FAILURES and self.retry_at is None


class RunState(Struct, array_like=True, gc=False):
    """One tick's attempts and the waits between them. With a holder, this is the lock."""

    tick: int
    until: int
    """The lease's end while there is a holder, and otherwise the time of the next attempt."""
    manual: bool = False
    attempt: int = 1
    retries_used: int = 0
    holder: str | None = None
    fence: int = 0
    lease: int = 0
    started: int = 0
    abort: str | None = None
    """Why the holder has been asked to stop."""
    superseded: bool = False
    """The task was replaced, so this attempt is the run's last."""
    progress: tuple[float, float | None] | None = None
    cost_a_tick: bool = False
    is_stuck: bool = False
    was_stuck: bool = False
    """In this attempt or an earlier one."""
    generation: int = 0
    """The task's, when the run began."""
    inputs: tuple[bytes, dict[str, list[str]] | None] | None = None
    """The run's arguments and tags, once it has given its own task new ones for the next run."""


class Task(Struct, array_like=True, gc=False):
    """What a task has that a declared job has not."""

    id: str
    args: bytes
    """JSON."""
    created: int
    tags: dict[str, list[str]] | None = None
    key: str | None = None
    origin: str | None = None
    """Identifies the `ctx.add_task` call that made it."""
    end: TaskEnd | None = None
    ended: int = 0
    cancel_reason: str | None = None
    attempts: tuple[Entry, ...] = ()
    """Oldest first."""
    is_untimed: bool = False
    """It was added with no `at`, `delay` or `cron`."""
    generation: int = 0
    """How often it has been replaced by other work. Each gets a run id of its own, even for the same time."""


class Record(Struct, array_like=True, gc=False):
    name: str
    """The job's, or the task's handler's."""
    plan: Plan
    next_tick: int | None = None
    """The first tick that is not yet accounted for."""
    task: Task | None = None
    changes: int = 0
    fence: int = 0
    last_tick: int = 0
    """The newest tick that is accounted for."""
    run: RunState | None = None
    last: Entry | None = None
    last_success: int | None = None
    due_ticks: tuple[int, ...] = ()
    """Ticks whose time has come and that have yet to run, oldest first."""
    queued: int | None = None
    """The tick that waits for the present run to end."""
    triggers: tuple[int, ...] = ()
    paused: bool = False
    skipped: int = 0
    missed: int = 0
    not_run: Entry | None = None
    """The newest ticks that did not run. It grows here, so that a long pause is one entry in the history."""
    reaped: RunState | None = None
    """An attempt that was given up as lost, whose result may yet arrive."""
    held_until: int = 0
    app: str = ""
    dropped: int | None = None
    """When a newer deploy of its app stopped declaring it."""
    kept_until: int = 0
    """The end of the lease by which the last attempt, whose result is stored, keeps the lock for its leftovers."""
    is_served_once: bool = False
    """Its runners come and go, as `--once` and `run_due` do."""
    earlier_failure: Entry | None = None
    """A failed run that still stands, though it is not the last attempt."""
    failures: int = 0
    """How many runs have failed since none stood."""
    good_times: tuple[int, ...] = ()
    """How long the latest good runs took, unless all of them were brief."""

    @property
    def holder(self) -> str | None:
        return self.run.holder if self.run else None

    @property
    def failure(self) -> Entry | None:
        """The newest failed tick, until that tick or a later one succeeds."""
        return self.earlier_failure or (self.last if self.last and self.last.ended_run_in_failure else None)

    @property
    def task_status(self) -> TaskStatus:
        if self.task and self.task.end:
            return self.task.end
        return "running" if self.holder else "pending"
