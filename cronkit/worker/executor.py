"""Carrying out the coordinator's messages: `def` jobs on threads, async jobs on a loop."""

import asyncio
import os
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from contextvars import Context
from functools import partial
from typing import Any
from weakref import WeakSet

from cronkit.definitions.definition import Definition
from cronkit.definitions.hooks import Event
from cronkit.definitions.registry import Registry
from cronkit.definitions.signal import AbortSignal
from cronkit.uptime import uptime
from cronkit.worker.execution import AddTask, Execution
from cronkit.worker.hooks import Hooks, event_of
from cronkit.worker.main_thread import MainThread
from cronkit.worker.outbox import Outbox
from cronkit.worker.patches import shared
from cronkit.worker.printing import capturing
from cronkit.worker.process_state import ProcessState
from cronkit.worker.protocol import (
    CallHooks,
    Cleared,
    Done,
    FromWorker,
    HooksCalled,
    Poll,
    Quit,
    Ready,
    ShowStack,
    SignalAborted,
    Start,
    Stop,
    ToWorker,
    Warn,
)
from cronkit.worker.serializing import clip
from cronkit.worker.threads import Threads
from cronkit.worker.tracing import is_tracing, span
from cronkit.worker.tracking import tracking, tracking_tasks

_BLOCKED = 900
"""Just under the time between polls, which arrive together after a held GIL."""


def wrap_standard_library() -> ExitStack:
    """Until the stack is closed."""
    stack = ExitStack()
    for patches in (tracking, capturing):
        stack.enter_context(shared(patches, patches))
    return stack


class Executor:
    def __init__(
        self,
        registry: Registry,
        namespace: str,
        add_task: AddTask,
        make_loop: Callable[[], asyncio.AbstractEventLoop],
        send: Callable[[list[FromWorker]], None],
        closed: Callable[[], None],
        main: MainThread | None = None,
    ) -> None:
        """`closed` is called after `Quit`, once the hooks have run and the last message is sent.

        `main` is given in a worker process, and not in a host, whose process is not cronkit's.
        """
        self.registry, self.namespace, self.add_task = registry, namespace, add_task
        self.pid = os.getpid()
        self.threads = Threads()
        self.outbox = Outbox(send, self.threads)
        self.send = self.outbox.put
        self.process: ProcessState | None = None
        self.loop_in_use: asyncio.AbstractEventLoop | None = None
        self.hooks = Hooks(registry.hooks, self.loop, self.threads, lambda text: self.send(Warn(text)), main)
        self.arounds = registry.arounds
        self._make_loop, self._closed, self._main = make_loop, closed, main
        self._executions: dict[str, Execution] = {}
        self._making_loop = threading.Lock()
        self._loop_asked_at: float | None = None
        """When the loop was given a call that it has yet to make."""
        self._warned_of: WeakSet[asyncio.Task[Any]] = WeakSet()
        self._undo = wrap_standard_library()

    def start(self, jobs_with_signals: Iterable[Definition]) -> None:
        self.watch_signals(jobs_with_signals)
        self.hooks.fire(Event("startup"))
        self.hooks.then(self._become_ready)

    def _become_ready(self) -> None:
        self.process = ProcessState() if self._main else None
        self.outbox.flush(Ready())

    def loop(self) -> asyncio.AbstractEventLoop:
        with self._making_loop:
            if self.loop_in_use is None:
                loop = self._make_loop()
                self._undo.enter_context(shared(loop, partial(tracking_tasks, loop)))
                self.loop_in_use = loop
        return self.loop_in_use

    def watch_signals(self, jobs: Iterable[Definition]) -> None:
        names: dict[AbortSignal, list[str]] = {}
        for job in jobs:
            if job.signal:
                names.setdefault(job.signal, []).append(job.name)
        for signal, its_jobs in names.items():
            self._undo.callback(signal.subscribe(partial(self._signal_aborted, signal, its_jobs)))

    def _signal_aborted(self, signal: AbortSignal, names: list[str]) -> None:
        reason = clip(signal.reason or "")
        self.send(SignalAborted(names, reason))
        for execution in self._executions.copy().values():
            if execution.definition.signal is signal:
                execution.stop(reason)

    def receive(self, messages: Iterable[ToWorker]) -> None:
        """Never called on the loop, so a blocked loop holds up neither threads nor aborts."""
        for_loop, for_threads = [], []
        jobs, handlers = self.registry.jobs, self.registry.handlers
        self.arounds = [span, *self.registry.arounds] if is_tracing() else self.registry.arounds
        for message in messages:
            if not isinstance(message, Start):
                self._handle(message)
            elif definition := (jobs if message.args is None else handlers).get(message.name):
                execution = self._executions[message.key] = Execution(self, definition, message)
                if definition.signal and definition.signal.aborted:
                    execution.stop(definition.signal.reason or "")
                if definition.parameters.is_async:
                    for_loop.append(execution)
                elif message.is_alone and self._main:
                    self._main.submit(execution.run_in_thread)
                else:
                    for_threads.append(execution.run_in_thread)
            else:
                self._fail(message.key, "its worker does not have its code")
        if for_loop:
            try:
                self.loop().call_soon_threadsafe(self._start_on_loop, for_loop, context=Context())
            except RuntimeError:
                for execution in for_loop:
                    self._fail(execution.start.key, "the event loop that the runner was started on has closed")
        if for_threads:
            self.threads.submit(for_threads)

    def _start_on_loop(self, executions: list[Execution]) -> None:
        for execution in executions:
            execution.task = asyncio.Task(execution.run_on_loop(), loop=self.loop_in_use, name=execution.start.name)

    def _fail(self, key: str, error: str) -> None:
        self._executions.pop(key, None)
        self.send(Done(key, uptime(), uptime(), "failed", error=error))

    def finished(self, last: Done | Cleared) -> None:
        del self._executions[last.key]
        if self._executions:
            self.send(last)
            return
        if self.process:
            self.process.leave()
        self.outbox.flush(last)

    def interrupt(self, key: str, reason: str) -> None:
        if execution := self._executions.get(key):
            execution.interrupt(reason)

    def _handle(self, message: ToWorker) -> None:
        match message:
            case Stop() if execution := self._executions.get(message.key):
                execution.stop(message.reason)
            case ShowStack() if execution := self._executions.get(message.key):
                execution.show_stack(message.words)
            case CallHooks():
                confirm = partial(self.outbox.flush, HooksCalled(message.alert_key)) if message.alert_key else None
                self.hooks.fire(event_of(message.data, self.namespace), confirm)
            case Poll():
                self._poll()
            case Quit():
                self.hooks.then(self.hooks.wait_for_slow_calls)
                self.hooks.fire(Event("shutdown"))
                self.hooks.then(self._close)

    def _poll(self) -> None:
        executions = self._executions.copy().values()
        for execution in executions:
            execution.poll()
        if (loop := self.loop_in_use) is None or any(execution.is_alone for execution in executions):
            return
        if (asked_at := self._loop_asked_at) is None:
            self._loop_asked_at = uptime()
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(setattr, self, "_loop_asked_at", None)
        elif uptime() - asked_at > _BLOCKED and (task := asyncio.current_task(loop)) and task not in self._warned_of:
            self._warned_of.add(task)
            for name in (execution.start.name for execution in executions if execution.owns(task)):
                advice = "Await instead of blocking, or make it a plain def"
                self.send(
                    Warn(f"{name!r} has blocked the event loop for over a second, holding up async jobs. {advice}.")
                )

    def _close(self) -> None:
        if not self._main:  # A worker process is about to exit.
            self._undo.close()
            self.hooks.close()
            self.threads.close()
        self.outbox.flush()
        self._closed()
