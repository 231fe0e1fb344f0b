"""One attempt, from the call of the user's function until what it started has ended."""

import asyncio
import os
import sys
import threading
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
from cronkit.definitions.signal import AbortSignal, was_seen
from cronkit.errors import Aborted, NoRetry, UsageError
from cronkit.uptime import uptime
from cronkit.worker.bridge import await_on, entered_on
from cronkit.worker.current import current, running_as
from cronkit.worker.interrupting import LeaseEnding, RunningCall, stack_of, stack_of_task
from cronkit.worker.leftovers import Leftovers, has_had_children
from cronkit.worker.outbox import Outbox
from cronkit.worker.printing import log_exception
from cronkit.worker.process_state import ProcessState, flush_streams
from cronkit.worker.protocol import Cleared, Detached, Done, Stack, Start, Stopping, Warn
from cronkit.worker.serializing import clip, describe, result_json, traceback_of
from cronkit.worker.threads import Threads
from cronkit.worker.tracing import tell_sentry
from cronkit.worker.updates import Updates
from cronkit.worker.winding_up import Place, WindingUp

AddTask = Callable[[str, Counter[str], Any, dict[str, Any], Start], str]
_making = threading.RLock()


class Services(Protocol):
    """What an execution uses of its `Executor`."""

    namespace: str
    pid: int
    threads: Threads
    outbox: Outbox
    arounds: list[Around]
    add_task: AddTask
    process: ProcessState | None

    def loop(self) -> asyncio.AbstractEventLoop: ...
    def finished(self, last: Done | Cleared) -> None: ...


class Execution:
    # Most attempts never change these, and a burst makes thousands.
    is_over = False
    task: asyncio.Task[Any] | None = None
    """Runs the attempt's async code."""
    _cancellable = _has_returned = _was_stopped = _ran_to_end = False
    _running: RunningCall | None = None
    _leftovers: Leftovers | None = None
    _winding_up: WindingUp | None = None
    _calls: Counter[str] | None = None
    _updates: Updates | None = None

    def __init__(self, executor: Services, definition: Definition, start: Start) -> None:
        self._executor, self.definition, self.start, self.is_alone = executor, definition, start, start.is_alone
        self.signal = AbortSignal()

    def run_in_thread(self) -> None:
        copy_context().run(self._run)

    def _run(self) -> None:
        started, call = self._begin(), RunningCall()
        try:
            self._running = call
            self.signal.raise_if_aborted()
            result = self._call_wrapped() if self._executor.arounds else self._call_to_the_end()
            call.end()
        except BaseException as error:  # Kept in a variable, it would form a cycle that holds the job's memory.
            with suppress(LeaseEnding):
                call.end()
            self._returned(started, None, error)
        else:
            self._returned(started, result, None)

    async def run_on_loop(self) -> None:
        started, self._cancellable = self._begin(), True
        try:
            self.signal.raise_if_aborted()
            result = await (self._await_wrapped() if self._executor.arounds else self._call())
        except BaseException as error:
            self._returned(started, None, error)
        else:
            self._ran_to_end = not was_seen(self.signal)
            self._returned(started, result, None)

    def _begin(self) -> float:
        current.set(self)
        if self.is_alone and self._executor.process:
            self._executor.process.enter(self.start.name)
        return uptime()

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
        try:
            result = self._call()
            if result is not None and isawaitable(result):
                result = await_on(self._executor.loop(), self._await_cancellably(result))
        except SystemExit as error:
            if not _is_success(error):  # Which must not reach `around`, or that would roll its transaction back.
                raise
            result = None
        self._ran_to_end = not was_seen(self.signal)
        return result

    def _call_wrapped(self) -> Any:
        with ExitStack() as stack:
            for around in self._executor.arounds:
                if isinstance(manager := around(Context(self)), AbstractContextManager):
                    stack.enter_context(manager)
                else:
                    stack.enter_context(entered_on(self._executor.loop(), manager))
            return self._call_to_the_end()

    async def _await_wrapped(self) -> Any:
        async with AsyncExitStack() as stack:
            for around in self._executor.arounds:
                if isinstance(manager := around(Context(self)), AbstractAsyncContextManager):
                    await stack.enter_async_context(manager)
                else:
                    stack.enter_context(manager)
            try:
                return await self._call()
            except SystemExit as error:
                if not _is_success(error):
                    raise

    async def _await_cancellably(self, awaitable: Awaitable[Any]) -> Any:
        self.task, self._cancellable = asyncio.current_task(), True
        try:
            self.signal.raise_if_aborted()
            return await awaitable
        finally:
            self._cancellable, self.task = False, None

    # Stopping it.

    def show_stack(self, words: str) -> None:
        self._executor.outbox.flush(Stack(self.start.key, words, self._stack()))

    def stop(self, reason: str) -> None:
        if self.is_alone:
            self._executor.outbox.flush(Stopping(self.start.key))
        self.signal.abort(reason)
        if task := self.task:
            with suppress(RuntimeError):  # A host's loop may have closed.
                task.get_loop().call_soon_threadsafe(self._cancel)
        if (self._leftovers or self.is_alone) and (self._was_stopped or not self._has_returned):
            self._executor.threads.submit([self.winding_up.stop])

    def interrupt(self, reason: str) -> None:
        """Stop it by force, in a host that cannot be killed."""
        self.stop(reason)
        if self._running:
            self._running.interrupt()
        if self._leftovers:
            self.winding_up.hurry()

    def _cancel(self) -> None:
        if self.task and self._cancellable:
            self.task.cancel(self.signal.reason)

    def _stack(self) -> str | None:
        if task := self.task:
            return stack_of_task(task, Execution.run_on_loop.__code__)
        frame = self._running and not self._has_returned and self._running.frame()
        return stack_of(frame, Execution._call.__code__) if frame else None

    # Its end.

    def _returned(self, started: float, result: object, error: BaseException | None) -> None:
        self._cancellable, self.task = False, None
        if (self._leftovers or self.is_alone) and os.getpid() != self._executor.pid:
            _end_forked_child(error)
        current.set(None)
        done = Done(self.start.key, started, uptime())
        if error is not None and not _is_success(error):
            self._note_failure(done, error)
        elif result is not None and self.start.args is not None:
            done.result = result_json(result)
        if (reason := self.signal.reason) is not None:
            self._was_stopped, done.signal_reason, done.ended = True, clip(reason), uptime()
            was_disturbed = error is not None or (self._leftovers and self._leftovers.was_disturbed)
            done.ran_to_end = self._ran_to_end and not (
                was_disturbed or (self._running and self._running.was_cut_short)
            )
        self._has_returned = True
        if self.is_alone:
            flush_streams()
        may_have_left = self._leftovers.may_remain if self._leftovers else False
        if may_have_left or (has_had_children() if self.is_alone else self._was_stopped):
            self._executor.threads.submit([partial(self._see_to_leftovers, done)])
        else:
            self._finish(done)

    def _note_failure(self, done: Done, error: BaseException) -> None:
        done.status, done.error, done.no_retry = "failed", describe(error), isinstance(error, NoRetry)
        if not (self.signal.aborted and isinstance(error, Aborted | asyncio.CancelledError)):
            done.traceback = traceback_of(error)
            self._log_failure(done, error)
        if backoff := self.definition.backoff:
            try:
                done.delay = backoff.delay_after(self.start.retries_used, error)
            except UsageError as problem:
                self._executor.outbox.put(Warn(f"{self.start.name!r}: {problem}. Its usual delay is used."))

    def _log_failure(self, done: Done, error: BaseException) -> None:
        """What the app's handlers make of it is stored in place of the plain traceback, as they may hide part."""
        extra = {"job": self.start.name, "attempt": self.start.attempt, "run_id": self.run_id}
        with running_as(self):
            logged = log_exception(error, extra)
        tell_sentry(error, extra)
        done.was_shown = logged.was_printed or self._executor.process is None
        done.was_rewritten = any((done.traceback or "") not in text for text in logged.texts.values())
        if self.definition.capture and not (logged.was_printed or logged.was_stored):
            self.updates.output.write(f"{done.traceback}\n")

    def _see_to_leftovers(self, done: Done) -> None:
        winding_up = self.winding_up
        done.leftovers = winding_up.begin(self, was_stopped=self._was_stopped)
        if done.leftovers is None:
            self._finish(done)
            return
        done.output = self._updates.output.take() if self._updates else None
        self._executor.outbox.flush(done)
        needs_exit = winding_up.wait(self.signal)
        if self.is_alone:
            flush_streams()
        self.poll()
        self.is_over = True
        self._executor.finished(Cleared(self.start.key, needs_exit))

    def _finish(self, done: Done) -> None:
        self.is_over = True
        if self._updates:
            done.output = self._updates.output.take()
        self._executor.finished(done)

    @property
    def leftovers(self) -> Leftovers:
        with _making:
            if self._leftovers is None:
                process = self._executor.process
                self._leftovers = Leftovers(process.subprocesses if process and self.is_alone else None, self._detached)
        return self._leftovers

    @property
    def winding_up(self) -> WindingUp:
        leftovers, definition = self.leftovers, self.definition
        place = Place.OWN if self.is_alone else Place.SHARED if self._executor.process else Place.HOST
        with _making:
            if self._winding_up is None:
                is_isolated_job = self.is_alone and definition.isolate and self.start.args is None
                self._winding_up = WindingUp(
                    leftovers, place, self._executor.process, waits_for_daemons=is_isolated_job
                )
        return self._winding_up

    def _detached(self, pids: list[int]) -> None:
        self._executor.outbox.flush(Detached(self.start.key, pids))

    @property
    def updates(self) -> Updates:
        if self._updates is None:
            self._updates = Updates(self.start.key, self._executor.outbox.put)
        return self._updates

    def poll(self) -> None:
        if self._updates:
            self._updates.send()
        # A task that is cancelled before its first step runs none of its code, and so cannot report its own end.
        if (task := self.task) and task.cancelled() and task is self.task:
            self._returned(uptime(), None, asyncio.CancelledError("other code cancelled it before it began"))

    def owns(self, task: asyncio.Task[Any]) -> bool:
        return task is self.task or (self._leftovers is not None and task in self._leftovers.tasks)

    # For the context.

    @property
    def run_id(self) -> str:
        return derive_run_id(self._executor.namespace, self.start.key, self.start.tick, self.start.generation)

    def report_progress(self, done: float, total: float | None) -> None:
        if not self.is_over:
            self.updates.note_progress(done, total)

    def record_output(self, text: str) -> None:
        if self.definition.capture and not self.is_over:
            self.updates.note_output(text)

    def add_task(self, name: Any, options: dict[str, Any]) -> str:
        if (args := self.start.args) is not None:
            if name is None or name == self.start.name:
                options = {"args": msgspec.json.decode(args), **options}
            name, options = name or self.start.name, {"tags": self.start.tags, **options}
        elif name is None:
            raise UsageError(f"Job {self.start.name!r}: ctx.add_task needs the name of a task handler")
        self._calls = self._calls or Counter()
        with running_as(None):
            return self._executor.add_task(self.run_id, self._calls, name, options, self.start)


def _is_success(error: BaseException) -> bool:
    return isinstance(error, SystemExit) and error.code in (0, None)


def _end_forked_child(error: BaseException | None) -> None:
    """A child that the job forked has come back through the job's frames. It must not go on as a worker."""
    code = error.code or 0 if isinstance(error, SystemExit) else int(error is not None)
    if error is not None and not isinstance(error, SystemExit):
        print(traceback_of(error), file=sys.stderr)
    flush_streams()
    os._exit(code if isinstance(code, int) else 1)
