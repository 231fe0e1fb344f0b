"""Running attempts of nothing, in a worker that has started ahead of its tick.

A fork copies each page of memory as it first writes to it, and that would otherwise make the real attempt late.
"""

import asyncio
import os

from cronkit.definitions.definition import define_job
from cronkit.definitions.registry import Around
from cronkit.worker.channel import frame
from cronkit.worker.execution import AddTask, Execution
from cronkit.worker.outbox import Outbox
from cronkit.worker.process_state import ProcessState
from cronkit.worker.protocol import Cleared, Done, Start
from cronkit.worker.threads import Threads


def _nothing() -> None:
    pass


async def _await_nothing() -> None:
    pass


_PLAIN, _ASYNC = (define_job("rehearsal", "@manual", fn, None, {}, __name__) for fn in (_nothing, _await_nothing))


class _Stage:
    """Stands in for the executor, so that none of the app's code runs and nothing is reported."""

    namespace = ""
    process: ProcessState | None = None
    add_task: AddTask

    def __init__(self) -> None:
        self.pid, self.threads, self.arounds = os.getpid(), Threads(), list[Around]()
        self.outbox = Outbox(lambda messages: None, self.threads)

    def loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()

    def finished(self, last: Done | Cleared) -> None:
        frame([last])


def rehearse(loop: asyncio.AbstractEventLoop | None) -> None:
    """`loop` is not running."""
    stage, start = _Stage(), Start("", "", 0, "UTC", 1, 0, None, 0)
    Execution(stage, _PLAIN, start).run_in_thread()
    if loop:
        loop.call_soon_threadsafe(_nothing)
        loop.run_until_complete(Execution(stage, _ASYNC, start).run_on_loop())
