"""`app.aio`: every call again, run in a thread so that the event loop goes on."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial, wraps
from itertools import islice
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from cronkit.stores import BATCH

if TYPE_CHECKING:
    from cronkit.api.app import App
    from cronkit.api.tasks import Tasks
    from cronkit.runner.summary import Summary

Args = ParamSpec("Args")
Result = TypeVar("Result")


def _twin(call: Callable[Args, Result]) -> Callable[Args, Coroutine[Any, Any, Result]]:
    @wraps(call)
    async def twin(*args: Args.args, **kwargs: Args.kwargs) -> Result:
        return await asyncio.to_thread(call, *args, **kwargs)

    return twin


def _iterating_twin(call: Callable[Args, Iterator[Result]]) -> Callable[Args, AsyncIterator[Result]]:
    @wraps(call)
    async def twin(*args: Args.args, **kwargs: Args.kwargs) -> AsyncIterator[Result]:
        items = await asyncio.to_thread(call, *args, **kwargs)
        while chunk := await asyncio.to_thread(lambda: list(islice(items, BATCH))):
            for item in chunk:
                yield item

    return twin


class AsyncTasks:
    def __init__(self, tasks: Tasks) -> None:
        self.add = _twin(tasks.add)
        self.add_many = _twin(tasks.add_many)
        self.get = _twin(tasks.get)
        self.list = _iterating_twin(tasks.list)
        self.page = _twin(tasks.page)
        self.count = _twin(tasks.count)
        self.cancel = _twin(tasks.cancel)
        self.retry = _twin(tasks.retry)
        self.prune = _twin(tasks.prune)


class AsyncApp:
    """Cancelling one of these stops the waiting, but not the call."""

    def __init__(self, app: App) -> None:
        self.tasks = AsyncTasks(app.tasks)
        self.status = _twin(app.status)
        self.survey = _twin(app.survey)
        self.history = _twin(app.history)
        self.logs = _twin(app.logs)
        self.health = _twin(app.health)
        self.now = _twin(app.now)
        self.next = _twin(app.next)
        self.check = _twin(app.check)
        self.trigger = _twin(app.trigger)
        self.abort = _twin(app.abort)
        self.pause = _twin(app.pause)
        self.resume = _twin(app.resume)
        self.last_sync = _twin(app.last_sync)
        self.stop = _twin(app.stop)
        self._start, self._run_due = app.start, app.run_due

    async def start(self, *, concurrency: int = 1000) -> None:
        """Async jobs run on the caller's loop."""
        self._start(concurrency=concurrency)

    async def run_due(self, *, concurrency: int = 1000) -> Summary:
        """Async jobs run on the caller's loop."""
        loop = asyncio.get_running_loop()
        # Not the default executor: enough callers would fill it, and wait for jobs that need it too.
        thread = ThreadPoolExecutor(1)
        summary = loop.run_in_executor(thread, partial(self._run_due, concurrency=concurrency, loop=loop))
        thread.shutdown(wait=False)
        return await summary
