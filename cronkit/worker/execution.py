"""One attempt, from the call of the user's function until everything that it started has stopped."""

import asyncio
import os
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    ExitStack,
    suppress,
)
from contextvars import copy_context
from functools import partial
from inspect import isawaitable
from typing import Any, Protocol

import msgspec

from cronkit.definitions.context import Context, derive_run_id
from cronkit.definitions.definition import Definition
from cronkit.definitions.registry import Around
from cronkit.definitions.signal import AbortSignal
from cronkit.errors import Aborted, NoRetry, UsageError
from cronkit.uptime import uptime
from cronkit.worker.bridge import await_on, entered_on
from cronkit.worker.leftovers import Leftovers
from cronkit.worker.protocol import Done, FromWorker, Start, Warn
from cronkit.worker.serializing import clip, describe, result_json, traceback_of
from cronkit.worker.threads import Threads
from cronkit.worker.tracking import current
from cronkit.worker.updates import Updates

AddTask = Callable[[str, Counter[str], Any, dict[str, Any]], str]

_WARN_OF_LEFTOVERS_AFTER = 5000


class Services(Protocol):
    """What an execution uses of its `Executor`."""

    namespace: str
    pid: int
    loop: asyncio.AbstractEventLoop
    threads: Threads
    arounds: list[Around]
    add_task: AddTask
    send: Callable[[FromWorker], None]

    def finished(self, done: Done) -> None: ...


class Execution:
    # Most attempts never change these, and a burst makes thousands.
    is_over = False
    task: asyncio.Task[Any] | None = None
    """Runs the attempt's async code."""
    _cancellable = False
    _leftovers: Leftovers | None = None
    _calls: Counter[str] | None = None
    _updates: Updates | None = None

    def __init__(self, executor: Services, definition: Definition, start: Start) -> None:
        self._executor, self.definition, self.start = executor, definition, start
        self.signal = AbortSignal()

    def run_in_thread(self) -> None:
        copy_context().run(self._run)

    def _run(self) -> None:
        current.set(self)
        started = uptime()
        try:
            self.signal.raise_if_aborted()
            result = self._call_wrapped() if self._executor.arounds else self._call_to_the_end()
        except BaseException as error:  # Kept in a variable, it would form a cycle that holds the job's memory.
            self._returned(started, None, error)
        else:
            self._returned(started, result, None)

    async def run_on_loop(self) -> None:
        current.set(self)
        started, self._cancellable = uptime(), True
        try:
            self.signal.raise_if_aborted()
            result = await (self._await_wrapped() if self._executor.arounds else self._call())
        except BaseException as error:
            self._returned(started, None, error)
        else:
            self._returned(started, result, None)

    def _call(self) -> Any:
        definition = self.definition
        parameters, args = definition.parameters, definition.args or {}
        if self.start.args is not None:
            args = msgspec.json.decode(self.start.args)
            parameters.check(args)
        if parameters.context_by_position:
            return definition.fn(Context(self), **args)
        if parameters.context:
            return definition.fn(**args, **{parameters.context: Context(self)})
        return definition.fn(**args)

    def _call_to_the_end(self) -> Any:
        """A plain wrapper around an async function returns a coroutine, and the job is not done until that is."""
        result = self._call()
        if result is not None and isawaitable(result):
            return await_on(self._executor.loop, self._await_cancellably(result))
        return result

    def _call_wrapped(self) -> Any:
        with ExitStack() as stack:
            for around in self._executor.arounds:
                if isinstance(manager := around(Context(self)), AbstractContextManager):
                    stack.enter_context(manager)
                else:
                    stack.enter_context(entered_on(self._executor.loop, manager))
            return self._call_to_the_end()

    async def _await_wrapped(self) -> Any:
        async with AsyncExitStack() as stack:
            for around in self._executor.arounds:
                if isinstance(manager := around(Context(self)), AbstractAsyncContextManager):
                    await stack.enter_async_context(manager)
                else:
                    stack.enter_context(manager)
            return await self._call()

    async def _await_cancellably(self, awaitable: Awaitable[Any]) -> Any:
        self.task, self._cancellable = asyncio.current_task(), True
        try:
            self.signal.raise_if_aborted()
            return await awaitable
        finally:
            self._cancellable, self.task = False, None

    def stop(self, reason: str) -> None:
        self.signal.abort(reason)
        if self.task:
            with suppress(RuntimeError):  # A host's loop may have closed.
                self._executor.loop.call_soon_threadsafe(self._cancel)

    def _cancel(self) -> None:
        if self.task and self._cancellable:
            self.task.cancel(self.signal.reason)

    def _returned(self, started: float, result: object, error: BaseException | None) -> None:
        self._cancellable, self.task = False, None
        if self._leftovers and os.getpid() != self._executor.pid:
            _end_forked_child(error)
        done = Done(self.start.key, started, uptime())
        if error is not None:
            self._note_failure(done, error)
        elif result is not None and self.start.args is not None:
            done.result = result_json(result)
        if self._leftovers and self._leftovers.may_remain():
            self._executor.threads.submit([partial(self._wait_for_leftovers, self._leftovers, done)])
        else:
            self._finish(done)

    def _note_failure(self, done: Done, error: BaseException) -> None:
        done.status, done.error, done.no_retry = "failed", describe(error), isinstance(error, NoRetry)
        if not (self.signal.aborted and isinstance(error, Aborted | asyncio.CancelledError)):
            done.traceback = traceback_of(error)
            self.record_output(done.traceback + "\n")
        if backoff := self.definition.backoff:
            try:
                done.delay = backoff.delay_after(self.start.retries_used, error)
            except UsageError as problem:
                self._executor.send(Warn(f"{self.start.name!r}: {problem}. Its usual delay is used."))

    def _wait_for_leftovers(self, leftovers: Leftovers, done: Done) -> None:
        pause, warned = 0.001, False
        while remaining := leftovers.remaining():
            if self.signal.aborted:
                leftovers.stop()
            elif not warned and uptime() - done.ended > _WARN_OF_LEFTOVERS_AFTER:
                warned = True
                self._executor.send(
                    Warn(
                        f"{self.start.name!r} has returned, but keeps its lock because it left {remaining} running. "
                        "If that is meant to live on, start it in a startup hook."
                    )
                )
            time.sleep(pause)
            pause = min(pause * 2, 0.1)
        done.ended = uptime()
        self._finish(done)

    def _finish(self, done: Done) -> None:
        if self.signal.reason is not None:
            done.signal_reason, done.ended = clip(self.signal.reason), uptime()
        self.is_over = True
        if self._updates:
            done.output = self._updates.close()
        self._executor.finished(done)

    @property
    def leftovers(self) -> Leftovers:
        if self._leftovers is None:
            self._leftovers = Leftovers()
        return self._leftovers

    @property
    def updates(self) -> Updates:
        if self._updates is None:
            self._updates = Updates(self.start.key, self._executor.send)
        return self._updates

    def poll(self) -> None:
        if self._updates:
            self._updates.send()
        # A task that is cancelled before its first step runs none of its code, and so cannot report its own end.
        if (task := self.task) and task.cancelled() and task is self.task:
            self._returned(uptime(), None, asyncio.CancelledError("other code cancelled it before it began"))

    def owns(self, task: asyncio.Task[Any]) -> bool:
        return task is self.task or (self._leftovers is not None and task in self._leftovers.futures)

    # For the context.

    @property
    def run_id(self) -> str:
        return derive_run_id(self._executor.namespace, self.start.key, self.start.tick)

    def report_progress(self, done: float, total: float | None) -> None:
        if not self.is_over:
            self.updates.note_progress(done, total)

    def record_output(self, text: str) -> None:
        if not self.is_over:
            self.updates.note_output(text)

    def add_task(self, name: Any, options: dict[str, Any]) -> str:
        if (args := self.start.args) is not None:
            if name is None or name == self.start.name:
                options = {"args": msgspec.json.decode(args), **options}
            name, options = name or self.start.name, {"tags": self.start.tags, **options}
        elif name is None:
            raise UsageError(f"Job {self.start.name!r}: ctx.add_task needs the name of a task handler")
        self._calls = self._calls or Counter()
        return self._executor.add_task(self.run_id, self._calls, name, options)


def _end_forked_child(error: BaseException | None) -> None:
    """A child that the job forked has come back through the job's frames. It must not go on as a worker."""
    code = error.code or 0 if isinstance(error, SystemExit) else int(error is not None)
    if error is not None and not isinstance(error, SystemExit):
        print(traceback_of(error), file=sys.stderr)
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    os._exit(code if isinstance(code, int) else 1)
