"""The coordinator's handle on a worker, and the messages about one."""

from collections.abc import Sequence
from typing import NamedTuple

from cronkit.runner.processes.guard import Guard
from cronkit.runner.processes.placement import Placement
from cronkit.uptime import NEVER, uptime
from cronkit.worker.capture import Capture
from cronkit.worker.protocol import FromWorker, ToWorker


class Worker:
    guard: Guard
    """It is there by the time the worker is ready."""
    is_host = False
    """It is inside an embedding application, and is never killed."""
    capture: Capture | None = None
    """Gets what the process prints, while an attempt has it to itself."""

    def __init__(self) -> None:
        self.killed = False
        # Set by `WorkerPool`.
        self.ready = False
        self.retiring = False
        """It gets no more attempts."""
        self.load = 0
        """How many attempts it has."""
        self.placement: Placement | None = None
        """That of its present or last attempts; None while it is fresh."""
        self.owner: str | None = None
        """The job or handler that has it, or last had it, to itself."""
        self.idle_since = uptime()
        self.kill_at = NEVER
        # Set by `Budget`, in bytes.
        self.first_size = self.growth = 0
        self.measured_at = 0.0

    @property
    def is_leaving(self) -> bool:
        return self.retiring or self.killed

    @property
    def usable(self) -> bool:
        return self.ready and not (self.retiring or self.killed)

    def send(self, messages: Sequence[ToWorker]) -> None:
        raise NotImplementedError

    def kill(self) -> None:
        raise NotImplementedError

    def is_frozen(self) -> bool:
        return False

    def size(self) -> int:
        """Its resident memory, in bytes."""
        return 0

    def stop_from_outside(self, *, show_stack: bool) -> bool:
        """Do what it would on `Stop`, as far as that needs none of its code. Returns whether it had subprocesses."""
        return False

    def close(self) -> None:
        """Release what the coordinator held for it, once it has exited."""


class WorkerSent(NamedTuple):
    worker: Worker
    messages: list[FromWorker]


class WorkerPrinted(NamedTuple):
    worker: Worker


class WorkerExited(NamedTuple):
    worker: Worker
    how: str
    """Such as "exited with code 1"."""
