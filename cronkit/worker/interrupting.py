"""Reaching into code that is running on another thread: to see where it is, or to raise an exception in it."""

import asyncio
import gc
import sys
import threading
import traceback
from collections.abc import Iterator
from contextvars import Context
from itertools import takewhile
from types import FrameType
from typing import Any

from cronkit.worker.current import Tracked, current
from cronkit.worker.green import current_greenlet
from cronkit.worker.serializing import LONGEST_TRACEBACK, clip

_raising = threading.Lock()


class LeaseEnding(BaseException):
    """Another runner may start the job at any moment. Like KeyboardInterrupt, it passes `except Exception`."""


class RunningCall:
    """A `def` function's call. It is made on the function's thread, just before."""

    was_cut_short = _is_over = _was_interrupted = False

    def __init__(self) -> None:
        self._thread, self._greenlet = threading.get_ident(), current_greenlet()

    def frame(self) -> FrameType | None:
        return self._greenlet.gr_frame if self._greenlet is not None else sys._current_frames().get(self._thread)

    def interrupt(self) -> None:
        """The exception comes when the thread next runs Python code."""
        import ctypes

        with _raising:
            self._was_interrupted = True
            if self._is_over:
                return
            self.was_cut_short = True
            if self._greenlet is None:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self._thread), ctypes.py_object(LeaseEnding))
            elif gevent := sys.modules.get("gevent"):
                gevent.get_hub().loop.run_callback(lambda: self._is_over or self._greenlet.throw(LeaseEnding))

    def end(self) -> None:
        """The exception may come during this call, but never after it."""
        self._is_over = True
        if self._was_interrupted:
            with _raising:
                (lambda: None)()


def stack_of(frame: FrameType | None, entry: object) -> str:
    """From the call by the code object `entry` down to `frame`."""
    return _format(list(takewhile(lambda one: one[0].f_code is not entry, traceback.walk_stack(frame)))[::-1])


def stack_of_task(task: asyncio.Task[Any], entry: object) -> str:
    if getattr(coroutine := task.get_coro(), "cr_running", False):  # It blocks its loop.
        for frame in sys._current_frames().values():
            if any(one is getattr(coroutine, "cr_frame", None) for one, _ in traceback.walk_stack(frame)):
                return stack_of(frame, entry)
    return _format(list(_awaiting(coroutine))[1:])


def _awaiting(awaitable: Any) -> Iterator[tuple[FrameType, int]]:
    while frame := getattr(awaitable, "cr_frame", None) or getattr(awaitable, "gi_frame", None):
        yield frame, frame.f_lineno
        awaitable = getattr(awaitable, "cr_await", None) or getattr(awaitable, "gi_yieldfrom", None)


def _format(frames: list[tuple[FrameType, int]]) -> str:
    return clip("".join(traceback.StackSummary.extract(iter(frames)).format()).rstrip(), LONGEST_TRACEBACK)


def contexts_of(execution: Tracked) -> list[Context]:
    """The copies of an attempt's context. anyio, asgiref and their like run work on their threads inside one."""
    return [one for one in gc.get_objects() if type(one) is Context and one.get(current) is execution]


def is_in_use(context: Context) -> bool:
    try:
        context.run(bool)
    except RuntimeError:
        return True
    return False
