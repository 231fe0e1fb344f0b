"""Calling hooks in order. Apart from `startup`, one that hangs holds up neither a job nor, for long, another hook."""

import asyncio
import queue
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from inspect import isawaitable, iscoroutinefunction, unwrap
from typing import Any, TypeAlias

from cronkit.definitions.context import derive_run_id, moment
from cronkit.definitions.hooks import Event
from cronkit.durations import SECOND
from cronkit.policy.alerts import EventData
from cronkit.storage.layout import JOB, TASK
from cronkit.worker.bridge import await_on
from cronkit.worker.main_thread import MainThread
from cronkit.worker.serializing import traceback_of
from cronkit.worker.threads import Threads
from cronkit.worker.tracing import tell_sentry

Hook = Callable[[Event], Any]
_Calls: TypeAlias = "queue.SimpleQueue[Callable[[], None] | None]"

_WAIT_SECONDS = {"startup": 5, "shutdown": 5}
_USUAL_WAIT_SECONDS = 1
_LAST_WAIT_SECONDS = 3
_MOST_UNFINISHED = 100


def event_of(data: EventData, namespace: str) -> Event:
    key = TASK + data.task_id if data.task_id else JOB + data.name
    event = Event(
        data.event,
        data.name,
        moment(data.tick, data.tz),
        derive_run_id(namespace, key, data.tick, data.generation),
        data.task_id,
        data.attempt,
        duration=None if data.lasted is None else data.lasted / SECOND,
        traceback=data.traceback,
        consecutive_failures=data.failures,
    )
    if (entry := data.entry) is None:
        return event
    return event._replace(
        status=entry.status,
        error=entry.error,
        duration=(entry.finished - entry.started) / SECOND if entry.attempt else None,
        retry_at=None if entry.retry_at is None else moment(entry.retry_at, data.tz),
        count=entry.count,
    )


class _HookCalls:
    """One hook's calls for one kind of event."""

    def __init__(self) -> None:
        self.unfinished = 0
        self.waiting: deque[Callable[[], None]] = deque()
        """Calls that must not be dropped, and that wait for one of the unfinished to end."""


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
        self._calls: dict[tuple[str, int], _HookCalls] = defaultdict(_HookCalls)
        self._changed = threading.Condition()
        self._main, self._lock = main, threading.Lock()

    def fire(self, event: Event, confirm: Callable[[], None] | None = None) -> None:
        """With `confirm`, no call is dropped, and it is called once all have ended."""
        if event.event not in self._hooks and confirm is None:
            return
        with self._lock:
            if self._queue is None:
                self._queue = queue.SimpleQueue()
                threading.Thread(target=_serve, args=[self._queue], name="cronkit-hooks", daemon=True).start()
        self._queue.put(partial(self._call_all, event, confirm))

    def then(self, call: Callable[[], None]) -> None:
        """Make this call once the hooks have been called for the events so far."""
        if self._queue:
            self._queue.put(call)
        else:
            call()

    def wait_for_slow_calls(self) -> None:
        """The worker is about to exit. The calls that have not begun are stored, and another runner makes them."""
        with self._changed:
            for calls in self._calls.values():
                calls.waiting.clear()
            self._changed.wait_for(lambda: not any(one.unfinished for one in self._calls.values()), _LAST_WAIT_SECONDS)

    def close(self) -> None:
        if self._queue:
            self._queue.put(None)

    def _call_all(self, event: Event, confirm: Callable[[], None] | None) -> None:
        hooks = list(self._hooks.get(event.event, ()))
        left = list(range(len(hooks) + 1))

        def one_has_ended() -> None:
            if left.pop() == 0 and confirm:
                confirm()

        for hook in hooks:
            name = f"The {event.event} hook {getattr(hook, '__name__', hook)!r}"
            self._begin(hook, name, event, partial(self._call, hook, name, event, one_has_ended), bool(confirm))
        one_has_ended()

    def _begin(self, hook: Hook, name: str, event: Event, call: Callable[[], None], is_stored: bool) -> None:
        with self._changed:
            calls = self._calls[event.event, id(hook)]
            if calls.unfinished >= _MOST_UNFINISHED:
                if is_stored:
                    if not calls.waiting:
                        self._warn(f"{name} has {calls.unfinished} calls that have not returned, so later ones wait.")
                    calls.waiting.append(call)
                else:
                    self._warn(f"{name} is not called for {event.name!r}: {calls.unfinished} earlier calls still hang.")
                return
            calls.unfinished += 1
            self._threads.submit([partial(self._work_off, calls, call)])
            limit = _WAIT_SECONDS.get(event.event, _USUAL_WAIT_SECONDS)
            if calls.unfinished > 1 or self._changed.wait_for(lambda: not calls.unfinished, limit):
                return
            if event.event == "startup":
                self._warn(f"{name} has not returned after {limit}s. No attempt starts in its process until it does.")
                self._changed.wait_for(lambda: not calls.unfinished)
            else:
                self._warn(f"{name} has not returned after {limit}s. The runner goes on without it.")

    def _work_off(self, calls: _HookCalls, call: Callable[[], None]) -> None:
        while True:
            call()
            with self._changed:
                if not calls.waiting:
                    calls.unfinished -= 1
                    self._changed.notify_all()
                    return
                call = calls.waiting.popleft()

    def _call(self, hook: Hook, name: str, event: Event, ended: Callable[[], None]) -> None:
        try:
            if self._main and event.event in _WAIT_SECONDS and not iscoroutinefunction(unwrap(hook)):
                result = self._main.call(partial(hook, event))  # Where the job will use what the hook sets up.
            else:
                result = hook(event)
            if isawaitable(result):
                await_on(self._loop(), result)
        except BaseException as error:
            self._warn(f"{name} raised:\n{traceback_of(error)}")
            tell_sentry(error, {"hook": event.event, "job": event.name})
        ended()
