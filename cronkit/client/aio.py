"""The async forms of calls, for `app.aio`. Each runs in a thread, so that the event loop goes on."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from itertools import islice
from typing import Any, ParamSpec, TypeVar

from cronkit.client.tasks.calls import Tasks
from cronkit.stores import BATCH

Args = ParamSpec("Args")
Result = TypeVar("Result")


def in_thread(call: Callable[Args, Result]) -> Callable[Args, Coroutine[Any, Any, Result]]:
    @wraps(call)
    async def async_call(*args: Args.args, **kwargs: Args.kwargs) -> Result:
        return await asyncio.to_thread(call, *args, **kwargs)

    return async_call


def _iterate_in_thread(call: Callable[Args, Iterator[Result]]) -> Callable[Args, AsyncIterator[Result]]:
    @wraps(call)
    async def async_call(*args: Args.args, **kwargs: Args.kwargs) -> AsyncIterator[Result]:
        items = await asyncio.to_thread(call, *args, **kwargs)
        while chunk := await asyncio.to_thread(lambda: list(islice(items, BATCH))):
            for item in chunk:
                yield item

    return async_call


async def in_own_thread(call: Callable[[], Result]) -> Result:
    """For a call that waits for jobs. In the default executor, enough such calls would leave the jobs no thread."""
    thread = ThreadPoolExecutor(1)
    result = asyncio.get_running_loop().run_in_executor(thread, call)
    thread.shutdown(wait=False)
    return await result


class AsyncTasks:
    def __init__(self, tasks: Tasks) -> None:
        self.add = in_thread(tasks.add)
        self.add_many = in_thread(tasks.add_many)
        self.get = in_thread(tasks.get)
        self.list = _iterate_in_thread(tasks.list)
        self.page = in_thread(tasks.page)
        self.count = in_thread(tasks.count)
        self.cancel = in_thread(tasks.cancel)
        self.retry = in_thread(tasks.retry)
        self.prune = in_thread(tasks.prune)
