"""Carrying out the coordinator's messages: `def` jobs on threads, async jobs on a loop."""

import asyncio
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import Context
from functools import partial
from typing import Any
from weakref import WeakSet

from cronkit.definitions.definition import Definition
from cronkit.definitions.hooks import Event
from cronkit.definitions.registry import Registry
from cronkit.definitions.signal import AbortSignal
from cronkit.uptime import uptime
from cronkit.worker import tracking
from cronkit.worker.capture import tee_streams
from cronkit.worker.execution import AddTask, Execution
from cronkit.worker.hooks import Hooks, event_of
from cronkit.worker.outbox import Outbox
from cronkit.worker.protocol import (
    CallHooks,
    Done,
    FailureHooksCalled,
    FromWorker,
    Poll,
    Quit,
    Ready,
    SignalAborted,
    Start,
    Stop,
    ToWorker,
    Warn,
)
from cronkit.worker.serializing import clip
from cronkit.worker.threads import Threads
from cronkit.worker.tracing import is_tracing, span

_BLOCKED = 900
"""Just under the time between polls, which arrive together after a held GIL."""


class Executor:
    def __init__(
        self,
        registry: Registry,
        namespace: str,
        add_task: AddTask,
        loop: asyncio.AbstractEventLoop,
        send: Callable[[list[FromWorker]], None],
        closed: Callable[[], None],
    ) -> None:
        """`closed` is called after `Quit`, once the hooks have run and the last message is sent."""
        self.registry, self.namespace, self.add_task, self.loop = registry, namespace, add_task, loop
        self.pid = os.getpid()
        self.threads = Threads()
        self._outbox, self._closed = Outbox(send), closed
        self.send = self._outbox.put
        self._executions: dict[str, Execution] = {}
        self.hooks = Hooks(registry.hooks, loop, self.threads, lambda text: self.send(Warn(text)))
        self._quitting = loop.create_future()
        self._loop_asked_at: float | None = None
        """When the loop was given a call that it has yet to make."""
        self._warned_of: WeakSet[asyncio.Task[Any]] = WeakSet()
        self.arounds = registry.arounds
        tracking.install()
        tee_streams()
        tracking.track_tasks(loop)
        self._undo: list[Callable[[], None]] = []
        self.watch_signals(registry.jobs.values())
        self.threads.warm()
        self.hooks.fire(Event("startup"))
        self.hooks.then(lambda: self.send(Ready()))

    def run_loop(self) -> None:
        """Run a loop that is the worker's own, until `Quit`. A job that stops it, or exits from a task, does not."""
        asyncio.set_event_loop(self.loop)
        while not self._quitting.done():
            with suppress(SystemExit, KeyboardInterrupt, RuntimeError):
                self.loop.run_until_complete(self._quitting)

    def watch_signals(self, jobs: Iterable[Definition]) -> None:
        names: dict[AbortSignal, list[str]] = {}
        for job in jobs:
            if job.signal:
                names.setdefault(job.signal, []).append(job.name)
        for signal, its_jobs in names.items():
            self._undo.append(signal.subscribe(partial(self._signal_aborted, signal, its_jobs)))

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
                else:
                    for_threads.append(execution.run_in_thread)
            else:
                self._fail(message.key, "a restarted worker found that the code no longer declares it")
        if for_loop:
            try:
                self.loop.call_soon_threadsafe(self._start_on_loop, for_loop, context=Context())
            except RuntimeError:
                for execution in for_loop:
                    self._fail(execution.start.key, "the event loop that the runner was started on has closed")
        if for_threads:
            self.threads.submit(for_threads)

    def _start_on_loop(self, executions: list[Execution]) -> None:
        for execution in executions:
            execution.task = asyncio.Task(execution.run_on_loop(), loop=self.loop, name=execution.start.name)

    def _fail(self, key: str, error: str) -> None:
        self._executions.pop(key, None)
        self.send(Done(key, uptime(), uptime(), "failed", error=error))

    def finished(self, done: Done) -> None:
        del self._executions[done.key]
        self.send(done)
        if not self._executions:
            self._outbox.hurry()

    def _handle(self, message: ToWorker) -> None:
        match message:
            case Stop() if execution := self._executions.get(message.key):
                execution.stop(message.reason)
            case CallHooks():
                self.hooks.fire(event_of(message, self.namespace))
                if message.event == "failure":
                    self.hooks.then(partial(self.send, FailureHooksCalled()))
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
        if (asked_at := self._loop_asked_at) is None:
            self._loop_asked_at = uptime()
            with suppress(RuntimeError):
                self.loop.call_soon_threadsafe(setattr, self, "_loop_asked_at", None)
        elif (
            uptime() - asked_at > _BLOCKED and (task := asyncio.current_task(self.loop)) and task not in self._warned_of
        ):
            self._warned_of.add(task)
            for name in (execution.start.name for execution in executions if execution.owns(task)):
                advice = "Await instead of blocking, or make it a plain def"
                self.send(
                    Warn(f"{name!r} has blocked the event loop for over a second, holding up async jobs. {advice}.")
                )

    def _close(self) -> None:
        for undo in self._undo:
            undo()
        self.hooks.close()
        self.threads.close()
        self._outbox.close()
        with suppress(RuntimeError):
            self.loop.call_soon_threadsafe(self._quitting.set_result, None)
        self._closed()
