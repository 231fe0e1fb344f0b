"""Noting the executor work, threads, subprocesses and asyncio tasks that an attempt starts.

Python has no hook for these, so the calls that start them are wrapped. Where a process can be ended, stopping an
attempt does not rely on this.
"""

import asyncio
import multiprocessing
import os
import shlex
import subprocess
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from multiprocessing.process import BaseProcess
from types import MethodType
from typing import Any

from cronkit.worker.current import Tracked, current, running_as, through
from cronkit.worker.leftovers import MARK, helpers
from cronkit.worker.patches import replaced

Original = Callable[..., Any]
_ENV_POSITION = 10
_spawning = threading.RLock()
"""One job's fork would inherit the pipe that another's `Popen` is waiting to see closed, and hang that job."""
os.register_at_fork(before=_spawning.acquire, after_in_parent=_spawning.release, after_in_child=_spawning.release)


@contextmanager
def tracking() -> Iterator[None]:
    with ExitStack() as stack:
        for owner, name, tracker in (
            (ThreadPoolExecutor, "submit", _submit_to_thread),
            (ProcessPoolExecutor, "submit", _submit_to_process),
            (threading.Thread, "start", _start_thread),
            (subprocess.Popen, "__init__", _popen),
            (asyncio.subprocess.Process, "__init__", _loop_process),  # uvloop does not use Popen.
            (BaseProcess, "start", _start_process),
            (os, "system", _system),
            (os, "fork", _spawn),
            (os, "posix_spawn", _spawn),
            (os, "posix_spawnp", _spawn),
        ):
            stack.enter_context(replaced(owner, name, partial(through, tracker)))
        yield


@contextmanager
def tracking_tasks(loop: asyncio.AbstractEventLoop) -> Iterator[None]:
    previous = loop.get_task_factory()

    def create_task(loop: asyncio.AbstractEventLoop, coro: Any, **options: Any) -> asyncio.Future[Any]:
        task = previous(loop, coro, **options) if previous else asyncio.Task(coro, loop=loop, **options)
        if (execution := current.get()) and not execution.is_over:
            execution.leftovers.add_task(task)
        return task

    loop.set_task_factory(create_task)
    try:
        yield
    finally:
        if loop.get_task_factory() is create_task:
            loop.set_task_factory(previous)


def _call_as(execution: Tracked, fn: Original, /, *args: Any, **kwargs: Any) -> Any:
    with running_as(execution):
        return fn(*args, **kwargs)


def _submit(execution: Tracked, submit: Original, /, *args: Any, **kwargs: Any) -> Any:
    """It is the work that belongs to the attempt. The threads and processes that do it are kept for later."""
    with running_as(None):
        future = submit(*args, **kwargs)
    execution.leftovers.add_future(future)
    return future


def _submit_to_thread(execution: Tracked, submit: Original, pool: Any, fn: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _submit(execution, submit, pool, partial(_call_as, execution, fn), *args, **kwargs)


def _submit_to_process(execution: Tracked, submit: Original, /, *args: Any, **kwargs: Any) -> Any:
    before = multiprocessing.active_children()
    future = _submit(execution, submit, *args, **kwargs)
    helpers.update(child for child in multiprocessing.active_children() if child not in before)
    return future


def _run_as(execution: Tracked, run: Original, _: threading.Thread) -> None:
    _call_as(execution, run)


def _start_thread(execution: Tracked, start: Original, thread: Any) -> None:
    thread.run = MethodType(partial(_run_as, execution, thread.run), thread)  # Sentry takes it for a method.
    start(thread)
    execution.leftovers.add_thread(thread)


def is_an_attempts(thread: threading.Thread) -> bool:
    return getattr(thread.run, "func", None) is _run_as


def _popen(execution: Tracked, init: Original, process: Any, /, *args: Any, **kwargs: Any) -> None:
    leftovers = execution.leftovers
    if len(args) <= _ENV_POSITION:
        kwargs["env"] = {**(os.environ if kwargs.get("env") is None else kwargs["env"]), MARK: leftovers.mark}
    with _spawning:
        init(process, *args, **kwargs)
    leftovers.add_process(process.pid)


def _loop_process(execution: Tracked, init: Original, process: Any, /, *args: Any, **kwargs: Any) -> None:
    init(process, *args, **kwargs)
    execution.leftovers.add_process(process.pid)


def _start_process(execution: Tracked, start: Original, process: Any) -> None:
    with running_as(None):
        start(process)
    execution.leftovers.add_process(process.pid, is_daemon=process.daemon, may_be_pool=True)


def _system(execution: Tracked, system: Original, command: Any) -> Any:
    """A second shell, since the mark shows only in the environment that a process started with."""
    execution.leftovers.has_spawned = True
    return system(f"export {MARK}={execution.leftovers.mark}; exec /bin/sh -c {shlex.quote(os.fsdecode(command))}")


def _spawn(execution: Tracked, spawn: Original, /, *args: Any, **kwargs: Any) -> Any:
    if pid := spawn(*args, **kwargs):
        execution.leftovers.add_process(pid)
    else:
        os.environ[MARK] = execution.leftovers.mark
        current.set(None)  # The child has the attempt's locks in any state, and none of the worker's threads.
    return pid
