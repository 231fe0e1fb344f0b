"""Running jobs inside the user's own process."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, ClassVar

from cronkit.api.declaring import Declaring
from cronkit.definitions.definition import Definition
from cronkit.durations import Duration, to_ms
from cronkit.errors import UsageError

if TYPE_CHECKING:
    from cronkit.api.embedded import EmbeddedRunner
    from cronkit.runner.summary import Summary


class Hosting(Declaring):
    instead_of_start: ClassVar[Callable[[], None] | None] = None
    """Set while cronkit itself imports an app, so that a module which starts a runner does not start a second."""
    _embedded: EmbeddedRunner | None = None

    def start(self, *, concurrency: int = 1000) -> None:
        """Run jobs in the background until `stop`. It returns at once, even if the store is down.

        Called on an event loop, it runs async jobs on that loop.
        """
        if instead := Hosting.instead_of_start:
            return instead()
        if self._runner:
            raise UsageError("This app is already running in this process: call app.stop() first")
        from cronkit.api.embedded import EmbeddedRunner

        self._embedded = EmbeddedRunner.in_background(self, concurrency)

    def stop(self, grace: Duration = 20) -> None:
        """Start nothing new, wait up to `grace` for runs to finish, then abort the rest."""
        grace_ms = to_ms(grace, "grace")
        if runner := self._runner:
            self._embedded = None
            runner.stop(grace_ms)

    def running(self, *, concurrency: int = 1000, grace: Duration = 20) -> Running:
        """`start` and `stop` as a block, for `with` or `async with`."""
        to_ms(grace, "grace")
        return Running(self, concurrency, grace)

    @asynccontextmanager
    async def lifespan(self, host: object = None) -> AsyncIterator[None]:
        """For `FastAPI(lifespan=app.lifespan)`, and Starlette and Litestar likewise."""
        async with self.running():
            yield

    def run(self, *, concurrency: int = 1000, grace: Duration = 20) -> None:
        """Run jobs in this process until it is interrupted."""
        import threading

        with self.running(concurrency=concurrency, grace=grace):
            if self._runner:
                threading.Event().wait()

    def run_due(self, *, concurrency: int = 1000) -> Summary:
        """Run what is due and return when it has finished. Later retries stay stored. Callers may overlap."""
        from cronkit.api.embedded import run_due

        return run_due(self, concurrency)

    def last_sync(self) -> Summary | None:
        """The summary of the latest `run_due` or `cronkit run --once`, by any caller."""
        from cronkit.runner.summary import last_summary

        return last_summary(self.store)

    def configure(self, url: str | None = None, namespace: str | None = None) -> None:
        if self._runner and (url or namespace):
            raise UsageError("The store cannot change while the app is running: call configure() before start()")
        super().configure(url, namespace)

    @property
    def _runner(self) -> EmbeddedRunner | None:
        """A forked child has none of the runner's threads, so there the app is not running."""
        return self._embedded if self._embedded and self._embedded.pid == os.getpid() else None

    def _declare(self, definition: Definition) -> None:
        if runner := self._runner:
            runner.check(definition)
        super()._declare(definition)
        if runner:
            runner.declare(definition)


class Running:
    def __init__(self, app: Hosting, concurrency: int, grace: Duration) -> None:
        self._app, self._concurrency, self._grace = app, concurrency, grace

    def __enter__(self) -> None:
        self._app.start(concurrency=self._concurrency)

    def __exit__(self, *_: object) -> None:
        self._app.stop(self._grace)

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        import asyncio

        await asyncio.to_thread(self.__exit__)
