"""The worker inside an embedding application."""

import asyncio
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack

from cronkit.definitions.registry import Registry
from cronkit.durations import SECOND
from cronkit.runner.inbox import Inbox
from cronkit.runner.processes.attempt import ActiveAttempt
from cronkit.runner.processes.guard import Guard
from cronkit.runner.processes.handle import Worker, WorkerExited, WorkerSent
from cronkit.runner.processes.supervisor import LEASE_ENDING
from cronkit.uptime import NEVER, uptime
from cronkit.worker.background_loop import background_loop
from cronkit.worker.execution import AddTask
from cronkit.worker.executor import Executor
from cronkit.worker.protocol import FromWorker, ToWorker


class HostGuard(Guard):
    """A thread, since the coordinator may be waiting for the store when a lease is about to end."""

    def __init__(self, on_expiry: Callable[[], None]) -> None:
        self._on_expiry, self._is_closed = on_expiry, False
        self._wakes_at = NEVER
        self._changed = threading.Event()
        threading.Thread(target=self._serve, name="cronkit-guard", daemon=True).start()

    def set(self, deadline: float) -> None:
        self.deadline = deadline
        if deadline < self._wakes_at:
            self._changed.set()

    def close(self) -> None:
        self._is_closed = True
        self._changed.set()

    def _serve(self) -> None:
        while not self._is_closed:
            self._wakes_at = NEVER
            self._changed.clear()
            if (wakes_at := self.deadline) <= uptime():
                self._on_expiry()
                wakes_at = uptime() + SECOND  # Again, in case the code catches everything.
            self._wakes_at = min(wakes_at, self.deadline)
            if not self._is_closed:
                self._changed.wait(None if wakes_at == NEVER else (wakes_at - uptime()) / SECOND)


class HostWorker(Worker):
    is_host = True
    guard: HostGuard

    def __init__(
        self,
        registry: Registry,
        namespace: str,
        add_task: AddTask,
        loop: asyncio.AbstractEventLoop | None,
        inbox: Inbox,
        attempts: Callable[[], Iterable[ActiveAttempt]],
    ) -> None:
        """With no loop of the host's, async jobs get one on a thread. `attempts` gives those that it has."""
        super().__init__()
        self._inbox, self._loop, self._attempts = inbox, loop, attempts
        self._resources = ExitStack()
        self.guard = HostGuard(self._interrupt)
        self.executor = Executor(registry, namespace, add_task, self._make_loop, self._post, self._closed)
        if loop:
            self.executor.loop()
        self.executor.start(registry.jobs.values())

    def send(self, messages: Sequence[ToWorker]) -> None:
        self.executor.receive(messages)

    def kill(self) -> None:
        """The host is never killed."""

    def wait_for_hooks(self) -> None:
        """Until the hooks have been called for the events sent so far."""
        called = threading.Event()
        self.executor.hooks.then(called.set)
        called.wait()

    def _interrupt(self) -> None:
        for attempt in self._attempts():
            if attempt.deadline <= uptime():
                self.executor.interrupt(attempt.key, LEASE_ENDING)

    def _make_loop(self) -> asyncio.AbstractEventLoop:
        return self._loop or self._resources.enter_context(background_loop())

    def _post(self, messages: list[FromWorker]) -> None:
        self._inbox.put(WorkerSent(self, messages))

    def _closed(self) -> None:
        self.guard.close()
        self._resources.close()
        self._inbox.put(WorkerExited(self, "closed"))
