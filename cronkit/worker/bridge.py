"""Using async things from a thread."""

import asyncio
from collections.abc import Awaitable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import Any


def await_on(loop: asyncio.AbstractEventLoop, awaitable: Awaitable[Any]) -> Any:
    async def outcome() -> tuple[Any, BaseException | None]:
        try:
            return await awaitable, None
        except BaseException as error:  # SystemExit would otherwise end the loop.
            return None, error

    result, error = asyncio.run_coroutine_threadsafe(outcome(), loop).result()
    if error is None:
        return result
    try:
        raise error
    finally:
        del error  # Its traceback holds this frame, and the cycle would keep the job's memory.


@contextmanager
def entered_on(loop: asyncio.AbstractEventLoop, manager: AbstractAsyncContextManager[Any]) -> Iterator[None]:
    await_on(loop, manager.__aenter__())
    try:
        yield
    except BaseException as error:
        if not await_on(loop, manager.__aexit__(type(error), error, error.__traceback__)):
            raise
    else:
        await_on(loop, manager.__aexit__(None, None, None))
