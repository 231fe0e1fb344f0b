"""Tying subprocesses, executor work, threads, asyncio tasks and log records to the attempt that starts them.

Python has no hook for these, so the calls that start them are wrapped. Outside an attempt the wrappers do nothing.
"""

import asyncio
import logging
import os
import subprocess
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial, wraps
from multiprocessing.pool import ApplyResult, IMapIterator
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Protocol
from weakref import ref

from cronkit.definitions.definition import Definition
from cronkit.worker.leftovers import MARK, Leftovers
from cronkit.worker.threads import JOB_THREAD


class Tracked(Protocol):
    """What is used here of an attempt's `Execution`."""

    is_over: bool
    definition: Definition

    @property
    def leftovers(self) -> Leftovers: ...
    def record_output(self, text: str) -> None: ...


current: ContextVar[Tracked | None] = ContextVar("cronkit attempt", default=None)

Tracker = Callable[..., Any]
_OUR_FOLDER = f"{Path(__file__).parents[1]}/"
_format = logging.Formatter("%(levelname)s %(name)s: %(message)s").format
_spawning = threading.RLock()
"""One job's fork would inherit the pipe that another's `Popen` is waiting to see closed, and hang that job."""


@cache
def install() -> None:
    os.register_at_fork(before=_spawning.acquire, after_in_parent=_spawning.release, after_in_child=_spawning.release)
    for owner, name, tracker in (
        (ThreadPoolExecutor, "submit", _submit_to_thread),
        (ProcessPoolExecutor, "submit", _submit_to_process),
        (ApplyResult, "__init__", _submit_to_pool),
        (IMapIterator, "__init__", _submit_to_pool),
        (threading.Thread, "__init__", _make_thread),
        (threading.Thread, "start", _start_thread),
        (subprocess.Popen, "__init__", _popen),
        (BaseProcess, "start", _start_process),
        (logging.Logger, "callHandlers", _log),
        (os, "system", _system),
        (os, "fork", _spawn),
        (os, "posix_spawn", _spawn),
        (os, "posix_spawnp", _spawn),
    ):
        tracked = _wrap(getattr(owner, name), tracker)
        if owner is os:
            tracked.__module__ = "os"  # Where pickle must find it.
        setattr(owner, name, tracked)


def _wrap(original: Callable[..., Any], tracker: Tracker) -> Callable[..., Any]:
    @wraps(original)
    def tracked(*args: Any, **kwargs: Any) -> Any:
        execution = current.get()
        if execution is None or execution.is_over:
            return original(*args, **kwargs)
        return tracker(execution, original, *args, **kwargs)

    return tracked


@contextmanager
def running_as(execution: Tracked | None) -> Iterator[None]:
    token = current.set(execution)
    try:
        yield
    finally:
        current.reset(token)


def _call_as(execution: Tracked, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with running_as(execution):
        return fn(*args, **kwargs)


def _submit_to_process(execution: Tracked, submit: Tracker, /, *args: Any, **kwargs: Any) -> Any:
    with running_as(None):  # The pool's own threads and processes outlive any one attempt.
        future = submit(*args, **kwargs)
    execution.leftovers.add_future(future)
    return future


def _submit_to_thread(execution: Tracked, submit: Tracker, pool: Any, fn: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _submit_to_process(execution, submit, pool, partial(_call_as, execution, fn), *args, **kwargs)


def _submit_to_pool(execution: Tracked, init: Tracker, result: Any, pool: Any, *args: Any, **kwargs: Any) -> None:
    init(result, pool, *args, **kwargs)
    job, weak_pool = result._job, ref(pool)

    def is_going() -> bool:
        return (pool := weak_pool()) is not None and job in pool._cache and pool._state != "TERMINATE"

    execution.leftovers.pool_work.append(is_going)


def _log(execution: Tracked, call_handlers: Tracker, logger: logging.Logger, record: logging.LogRecord) -> None:
    line = f"{record.levelname} {record.name}: {record.msg!r:.1000}"
    with running_as(None):  # A handler that writes to standard error would have it captured twice.
        with suppress(Exception):  # The handlers report a bad format in their usual way.
            line = _format(logging.makeLogRecord(vars(record)))
        call_handlers(logger, record)
    execution.record_output(line + "\n")


def _make_thread(execution: Tracked, init: Tracker, thread: Any, /, *args: Any, **kwargs: Any) -> None:
    """Job threads are daemons, which the threads that a job makes must not inherit."""
    if kwargs.get("daemon") is None and threading.current_thread().name == JOB_THREAD:
        kwargs["daemon"] = False
    init(thread, *args, **kwargs)


def _start_thread(execution: Tracked, start: Tracker, thread: Any) -> None:
    if _is_started_by_user(execution, thread):
        thread.run = partial(_call_as, execution, thread.run)
        if not thread.daemon:
            execution.leftovers.threads.append(thread)
    start(thread)


def _popen(execution: Tracked, init: Tracker, process: Any, /, *args: Any, **kwargs: Any) -> None:
    leftovers = execution.leftovers
    if len(args) <= _ENV_POSITION:
        kwargs["env"] = {**(os.environ if kwargs.get("env") is None else kwargs["env"]), MARK: leftovers.mark}
    leftovers.has_spawned = True
    with _spawning:
        init(process, *args, **kwargs)
    leftovers.pids.add(process.pid)


_ENV_POSITION = 10


def _start_process(execution: Tracked, start: Tracker, process: Any) -> None:
    if _is_started_by_user(execution, process):
        execution.leftovers.has_spawned = True
        start(process)
        execution.leftovers.pids.add(process.pid)
    else:
        with running_as(None):  # A pool's or a manager's, which may serve many attempts.
            start(process)


def _is_started_by_user(execution: Tracked, one: Any) -> bool:
    """Whether the app's own code is what a thread or a process runs, or what called its wrapped `start`."""
    target = getattr(one, "_target", None) or getattr(one, "function", None) or one.run
    return _is_users(execution, getattr(target, "__code__", None)) or _is_users(execution, sys._getframe(3).f_code)


def _system(execution: Tracked, system: Tracker, command: Any) -> Any:
    execution.leftovers.has_spawned = True
    return system(f"export {MARK}={execution.leftovers.mark}; {os.fsdecode(command)}")


def _spawn(execution: Tracked, spawn: Tracker, /, *args: Any, **kwargs: Any) -> Any:
    leftovers = execution.leftovers
    leftovers.has_spawned = True
    if pid := spawn(*args, **kwargs):
        leftovers.pids.add(pid)
    else:
        os.environ[MARK] = leftovers.mark
        current.set(None)  # The child has the attempt's locks in any state, and none of the worker's threads.
    return pid


def track_tasks(loop: asyncio.AbstractEventLoop) -> None:
    """Once and for good, as several runners may share a loop and end in any order."""
    previous = loop.get_task_factory()
    if getattr(previous, "__module__", None) == __name__:
        return

    def create_task(loop: asyncio.AbstractEventLoop, coro: Any, **options: Any) -> asyncio.Future[Any]:
        task = previous(loop, coro, **options) if previous else asyncio.Task(coro, loop=loop, **options)
        execution = current.get()
        if execution and not execution.is_over and _is_users(execution, getattr(coro, "cr_code", None)):
            execution.leftovers.add_future(task)
        return task

    loop.set_task_factory(create_task)


def _is_users(execution: Tracked, code: Any) -> bool:
    """Libraries start keep-alive tasks and threads that never end, so only the app's own code is waited for."""
    if code is None:
        return False
    library = _library_of(code.co_filename)
    own = getattr(execution.definition.fn, "__module__", None) or ""
    return library is None or library == own.partition(".")[0]


@cache
def _library_of(filename: str) -> str | None:
    """The installed package or standard module that the file belongs to."""
    if filename.startswith(_OUR_FOLDER):
        return "cronkit"
    for marker in ("/site-packages/", "/dist-packages/", sysconfig.get_path("stdlib") + "/"):
        if marker in filename:
            return filename.rpartition(marker)[2].partition("/")[0].removesuffix(".py")
    return None
