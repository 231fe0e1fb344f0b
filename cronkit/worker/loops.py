"""Running an event loop that is cronkit's own."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from cronkit.worker.green import loop_hidden_from_other_greenlets


def run_while(loop: asyncio.AbstractEventLoop, is_wanted: Callable[[], bool]) -> None:
    """Stop the loop to have `is_wanted` asked again. So a job that stops it, or exits from a task, does no harm."""
    with loop_hidden_from_other_greenlets():
        while is_wanted() and not loop.is_closed():
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()


def stop(loop: asyncio.AbstractEventLoop) -> None:
    with suppress(RuntimeError):  # It has been closed.
        loop.call_soon_threadsafe(loop.stop)
