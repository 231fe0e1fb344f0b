"""The worker inside an embedding application."""

import asyncio
import threading
from collections.abc import Sequence

from cronkit.definitions.registry import Registry
from cronkit.runner.inbox import Inbox
from cronkit.runner.processes.handle import Worker, WorkerExited, WorkerSent
from cronkit.worker.execution import AddTask
from cronkit.worker.executor import Executor
from cronkit.worker.protocol import FromWorker, ToWorker


class HostWorker(Worker):
    def __init__(
        self,
        registry: Registry,
        namespace: str,
        add_task: AddTask,
        loop: asyncio.AbstractEventLoop | None,
        inbox: Inbox,
    ) -> None:
        """With no loop of the host's, async jobs get one on a thread."""
        super().__init__()
        self._inbox = inbox
        self.executor = Executor(
            registry, namespace, add_task, loop or asyncio.new_event_loop(), self._post, self._closed
        )
        if loop is None:
            threading.Thread(target=self._run_loop, name="cronkit-loop", daemon=True).start()

    def send(self, messages: Sequence[ToWorker]) -> None:
        self.executor.receive(messages)

    def kill(self) -> None:
        """The host is never killed."""

    def wait_for_hooks(self) -> None:
        """Until the hooks have been called for the events sent so far."""
        called = threading.Event()
        self.executor.hooks.then(called.set)
        called.wait()

    def _post(self, messages: list[FromWorker]) -> None:
        self._inbox.put(WorkerSent(self, messages))

    def _run_loop(self) -> None:
        # On leaving, as after `asyncio.run`, stray tasks are cancelled and the default executor ends.
        with asyncio.Runner(loop_factory=lambda: self.executor.loop):
            self.executor.run_loop()

    def _closed(self) -> None:
        self._inbox.put(WorkerExited(self, "closed"))
