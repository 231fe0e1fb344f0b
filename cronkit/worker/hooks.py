"""Calling hooks in order. Apart from `startup`, one that hangs holds up neither a job nor, for long, another hook."""

import asyncio
import queue
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from inspect import isawaitable, iscoroutinefunction, unwrap
from typing import Any, TypeAlias

from cronkit.definitions.context import derive_run_id, moment
from cronkit.definitions.hooks import Event
from cronkit.durations import SECOND
from cronkit.storage.layout import TASK
from cronkit.worker.bridge import await_on
from cronkit.worker.main_thread import MainThread
from cronkit.worker.protocol import CallHooks
from cronkit.worker.serializing import traceback_of
from cronkit.worker.threads import Threads

Hook = Callable[[Event], Any]
_Calls: TypeAlias = "queue.SimpleQueue[Callable[[], None] | None]"

_WAIT_SECONDS = {"startup": 5, "shutdown": 5}
_USUAL_WAIT_SECONDS = 1
_LAST_WAIT_SECONDS = 3
_MOST_UNFINISHED = 100


def event_of(message: CallHooks, namespace: str) -> Event:
    event = Event(
        message.event,
        message.name,
        moment(message.tick, message.tz),
        derive_run_id(namespace, message.key, message.tick),
        message.key.removeprefix(TASK) if message.key.startswith(TASK) else None,
        message.attempt,
    )
    if (entry := message.entry) is None:
        return event
    return event._replace(
        status=entry.status,
        error=entry.error,
        duration=(entry.finished - entry.started) / SECOND if entry.attempt else None,
        retry_at=None if entry.retry_at is None else moment(entry.retry_at, message.tz),
        count=entry.count,
    )


def _serve(calls: _Calls) -> None:
    while call := calls.get():
        call()


class Hooks:
    def __init__(
        self,
        hooks: Mapping[str, Sequence[Hook]],
        loop: Callable[[], asyncio.AbstractEventLoop],
        threads: Threads,
        warn: Callable[[str], None],
        main: MainThread | None,
    ) -> None:
        self._hooks, self._loop, self._threads, self._warn = hooks, loop, threads, warn
        self._queue: _Calls | None = None
        self._unfinished: dict[int, list[threading.Event]] = {}
        """For each hook, its calls that outlasted the wait for them."""
        self._main, self._lock = main, threading.Lock()

    def fire(self, event: Event) -> None:
        if event.event not in self._hooks:
            return
        with self._lock:
            if self._queue is None:
                self._queue = queue.SimpleQueue()
                threading.Thread(target=_serve, args=[self._queue], name="cronkit-hooks", daemon=True).start()
        self._queue.put(partial(self._call_all, event))

    def then(self, call: Callable[[], None]) -> None:
        """Make this call once the hooks have been called for the events so far."""
        if self._queue:
            self._queue.put(call)
        else:
            call()

    def wait_for_slow_calls(self) -> None:
        """The worker is about to exit, which would cut short a failure's report."""
        deadline = time.monotonic() + _LAST_WAIT_SECONDS
        for calls in self._unfinished.values():
            for call in calls:
                call.wait(max(deadline - time.monotonic(), 0))

    def close(self) -> None:
        if self._queue:
            self._queue.put(None)

    def _call_all(self, event: Event) -> None:
        for hook in self._hooks.get(event.event, ()):
            unfinished = [call for call in self._unfinished.pop(id(hook), ()) if not call.is_set()]
            name = f"The {event.event} hook {getattr(hook, '__name__', hook)!r}"
            if len(unfinished) >= _MOST_UNFINISHED:
                self._warn(f"{name} is not called for {event.name!r}: {len(unfinished)} earlier calls still hang.")
            else:
                finished = threading.Event()
                self._threads.submit([partial(self._call, hook, name, event, finished)])
                limit = _WAIT_SECONDS.get(event.event, _USUAL_WAIT_SECONDS)
                if unfinished:
                    unfinished.append(finished)
                elif event.event == "startup" and not finished.wait(limit):
                    self._warn(
                        f"{name} has not returned after {limit}s. No attempt starts in its process until it does."
                    )
                    finished.wait()
                elif not finished.wait(limit):
                    self._warn(f"{name} has not returned after {limit}s. The runner goes on without it.")
                    unfinished.append(finished)
            self._unfinished[id(hook)] = unfinished

    def _call(self, hook: Hook, name: str, event: Event, finished: threading.Event) -> None:
        try:
            if self._main and event.event in _WAIT_SECONDS and not iscoroutinefunction(unwrap(hook)):
                result = self._main.call(partial(hook, event))  # Where the job will use what the hook sets up.
            else:
                result = hook(event)
            if isawaitable(result):
                await_on(self._loop(), result)
        except BaseException as error:
            self._warn(f"{name} raised:\n{traceback_of(error)}")
        finally:
            finished.set()
