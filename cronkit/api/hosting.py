"""Running jobs inside the user's own process."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, ClassVar

from cronkit.api.declaring import Declaring, Fn
from cronkit.definitions.definition import Definition
from cronkit.definitions.hooks import EventName
from cronkit.durations import Duration, to_ms
from cronkit.errors import UsageError

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from cronkit.api.embedded import EmbeddedRunner
    from cronkit.runner.summary import Summary


class Hosting(Declaring):
    instead_of_start: ClassVar[Callable[[], None] | None] = None
    """Set while cronkit itself imports an app, so that a module which starts a runner does not start a second."""
    _embedded: EmbeddedRunner | None = None
    """The latest runner, which may be stopping or have stopped."""
    _simulated: EmbeddedRunner | None = None
    """The runner that `cronkit.testing` drives. While there is one, no other starts."""

    def start(self, *, concurrency: int = 1000) -> None:
        """Run jobs in the background until `stop`. It returns at once, even if the store is down.

        Called on an event loop, it runs async jobs on that loop.
        """
        from cronkit.api.embedded import running_loop

        self._start(concurrency, running_loop())

    def _start(self, concurrency: int, loop: AbstractEventLoop | None) -> EmbeddedRunner | None:
        from cronkit.api.embedded import EmbeddedRunner

        if instead := Hosting.instead_of_start:
            instead()
        if instead or self._simulated:
            return None
        if self._runner:
            raise UsageError("This app is already running in this process: call app.stop() first")
        self._embedded = runner = EmbeddedRunner(self, concurrency, once=False, loop=loop)
        runner.start()
        return runner

    def stop(self, grace: Duration = 20) -> None:
        """Start nothing new, wait up to `grace` for runs to finish, then abort the rest.

        Called from a job or a hook, it returns at once and the stopping goes on behind it.
        """
        self._request_stop(grace)()

    def _request_stop(self, grace: Duration) -> Callable[[], None]:
        """Returns a function that waits for the stop."""
        grace_ms = to_ms(grace, "grace")
        if (runner := self._embedded) is None:
            return lambda: None
        runner.lifecycle.request_stop(grace_ms)
        return runner.wait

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
        """Run jobs in this process until Ctrl-C or `stop`."""
        to_ms(grace, "grace")
        if runner := self._start(concurrency, loop=None):
            try:
                runner.wait()
            finally:
                if runner.is_running:
                    self.stop(grace)

    def run_due(self, *, concurrency: int = 1000, loop: AbstractEventLoop | None = None) -> Summary:
        """Run what is due and return when it has finished. Later retries stay stored. Callers may overlap.

        Async jobs run on `loop`, which another thread must be running, or else on a new one.
        """
        from cronkit.api.embedded import run_due
        from cronkit.runner.summary import Summary

        if Hosting.stand_in:  # Its locks are not the fleet's, so no job may run.
            return Summary(datetime.now(UTC), ran=0, ok=0, failed=0, retrying=0, skipped=0, missed=0, next_due_at=None)
        if instead := Hosting.instead_of_start:
            instead()
        if self._simulated:
            raise UsageError("app.run_due() cannot be used in a simulation: clock.advance(0) runs what is due")
        return run_due(self, concurrency, loop)

    def last_sync(self) -> Summary | None:
        """The summary of the latest `run_due` or `cronkit run --once`, by any caller."""
        from cronkit.runner.summary import last_summary

        return last_summary(self.store)

    def configure(self, url: str | None = None, namespace: str | None = None) -> None:
        if self._runner and (url or namespace):
            raise UsageError("The store cannot change while the app is running: call configure() before start()")
        super().configure(url, namespace)

    def on(self, event: EventName) -> Callable[[Fn], Fn]:
        decorate = super().on(event)
        if runner := self._runner:
            runner.hooked_events.append(event)
        return decorate

    @property
    def _runner(self) -> EmbeddedRunner | None:
        return self._simulated or (self._embedded if self._embedded and self._embedded.is_running else None)

    @contextmanager
    def _simulating(self, make_runner: Callable[[], EmbeddedRunner]) -> Iterator[EmbeddedRunner]:
        """Set the real store aside, unopened or still open, for an empty one in memory."""
        if self._runner:
            raise UsageError("This app is already running or being simulated: simulate it before it starts")
        real = self._url, self._opened
        self._url, self._opened = "memory://", None
        try:
            self._simulated = make_runner()
            yield self._simulated
        finally:
            self._simulated = None
            self._url, self._opened = real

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

        await asyncio.to_thread(self._app._request_stop(self._grace))
