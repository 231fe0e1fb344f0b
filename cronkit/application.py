"""`App`, and the default one. Its calls import their work late, so that declaring a job stays quick."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from datetime import UTC, date, datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Unpack, get_args
from weakref import WeakSet

from cronkit.client.checks import LONGEST_REASON, check_count, check_text
from cronkit.client.store_settings import StoreSettings, is_store_throwaway
from cronkit.definitions.context import moment
from cronkit.definitions.decorators import Fn, handler_decorator, job_decorator, place_of
from cronkit.definitions.definition import Definition, JobOptions, TaskOptions, choose, define_job
from cronkit.definitions.handler import HandlerDecorator
from cronkit.definitions.hooks import EventName
from cronkit.definitions.registry import Registry
from cronkit.durations import Duration, to_ms
from cronkit.errors import UsageError
from cronkit.schedules import ScheduleLike, parse_schedule

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from cronkit.client.jobs.logs import Log
    from cronkit.client.jobs.survey import Condition, Survey
    from cronkit.client.results import Attempt, Checked, Status, Steered, Triggered
    from cronkit.client.tasks.calls import Tasks
    from cronkit.runner.embedded import EmbeddedRunner, HostedApp
    from cronkit.runner.events import Observer
    from cronkit.storage.summary import Summary
    from cronkit.stores import Store

_CONCURRENCY = 1000
_MOST_CONCURRENCY = 1_000_000

_instead_of_start: Callable[[], None] | None = None


@contextmanager
def start_replaced_by(call: Callable[[], None]) -> Iterator[None]:
    """For when cronkit itself imports an app, so that a module which starts a runner does not start a second."""
    global _instead_of_start
    _instead_of_start = call
    try:
        yield
    finally:
        _instead_of_start = None


class App:
    """A set of jobs and task handlers, and the store that coordinates them. Creating one opens no connection."""

    instances: ClassVar[WeakSet[App]] = WeakSet()
    """So that jobs on an app that is not being run can be pointed out."""

    def __init__(self, url: str | None = None, namespace: str | None = None) -> None:
        self.registry = registry = Registry()
        self._settings = StoreSettings(url, namespace, lambda: registry.folder)
        self._embedded: EmbeddedRunner | None = None
        """The latest runner, which may be stopping or have stopped."""
        self._simulated: EmbeddedRunner | None = None
        """The runner that `cronkit.testing` drives. While there is one, no other starts."""
        self.instances.add(self)

    @cached_property
    def tasks(self) -> Tasks:
        """Add, find and cancel stored tasks."""
        from cronkit.client.tasks.calls import Tasks

        return Tasks(self.registry, self._settings)

    @cached_property
    def aio(self) -> AsyncApp:
        """The async form of every call."""
        return AsyncApp(self)

    # The store.

    def configure(self, url: str | None = None, namespace: str | None = None) -> None:
        """Set the store and the namespace. What is left as None stays as it is."""
        if self._runner and (url or namespace):
            raise UsageError("The store cannot change while the app is running: call configure() before start()")
        self._settings.configure(url, namespace)

    def address(self) -> tuple[str, str]:
        """The store's URL, with any password, and the namespace."""
        return self._settings.address()

    @property
    def store(self) -> Store:
        return self._settings.store

    @property
    def namespace(self) -> str:
        return self._settings.namespace

    # Declaring.

    def cron(self, name: str, schedule: ScheduleLike = "", **options: Unpack[JobOptions]) -> Callable[[Fn], Fn]:
        """Declare the decorated function as a job. It stays callable as it is."""
        return job_decorator(name, schedule, options, sys._getframe(1), self._declare)

    def add_job(
        self,
        name: str,
        schedule: ScheduleLike,
        fn: Callable[..., Any],
        args: Mapping[str, Any] | None = None,
        **options: Unpack[JobOptions],
    ) -> None:
        """Declare a job from start-up code, or on a running embedded app. `args` are passed to `fn` by name."""
        self._declare(define_job(name, schedule, fn, args, options, place_of(sys._getframe(1))))

    def task(self, name: str, **options: Unpack[TaskOptions]) -> HandlerDecorator:
        """Declare the decorated function as the handler of the tasks with this name."""
        return handler_decorator(name, options, sys._getframe(1), self._declare)

    def on(self, event: EventName) -> Callable[[Fn], Fn]:
        """Call the decorated function on each such event, with the `Event` if it takes a parameter."""
        choose("The event", event, get_args(EventName))

        def decorate(fn: Fn) -> Fn:
            self.registry.add_hook(event, fn)
            return fn

        return decorate

    def around(self, fn: Fn) -> Fn:
        """Wrap each attempt in a context manager, given as a generator or as a function that returns one."""
        self.registry.add_around(fn)
        return fn

    def _declare(self, definition: Definition) -> None:
        if runner := self._runner:
            runner.check(definition)
        self.registry.add(definition)
        if runner:
            runner.declare(definition)

    # Reading.

    def status(self, job: str | None = None, *, limit: int | None = None, cursor: str | None = None) -> Status:
        """Every job, or one, with the live runners and the unfinished tasks. It needs only the store.

        `limit` gives one page of jobs, and that page's `cursor` gives the next.
        """
        from cronkit.client.jobs.status import read_status

        return read_status(self.store, self.namespace, job, limit, cursor)

    def survey(self, search: str = "", *, only: Condition | None = None, limit: int = 50, page: int = 1) -> Survey:
        """How many jobs are in each condition, and one page of those that match, each with its recent history.

        `search` is part of a name, in any case. `only` is a problem, such as "failed", or a state.
        """
        from cronkit.client.jobs.survey import read_survey

        return read_survey(self.store, search, only, limit, page)

    def history(self, job: str, *, limit: int | None = None) -> list[Attempt]:
        """The job's attempts, and the ticks that it skipped or missed, newest first."""
        from cronkit.client.jobs.history import read_history

        return read_history(self.store, job, limit)

    def logs(self, job: str | None = None, *, task: str | None = None) -> list[Log]:
        """What the last attempts of a job, or of the task with this id, printed and logged. Newest first."""
        from cronkit.client.jobs.logs import read_logs

        return read_logs(self.store, job, task)

    def health(self) -> bool:
        """Whether a runner on this host, with this store and namespace, has turned its loop in the last 15 s."""
        from cronkit.runner.reporting.health import is_healthy

        return is_healthy(self.store.name, self.namespace)

    def now(self) -> datetime:
        """The store's clock, which is the one that decides what is due."""
        from cronkit.storage.access import store_time

        return moment(store_time(self.store))

    def next(self, expr: ScheduleLike, n: int = 5, *, tz: str = "UTC", after: datetime | None = None) -> list[datetime]:
        """A schedule's next ticks, in UTC. There are none if the clock does not drive it. It needs no store."""
        from cronkit.client.previews import next_ticks

        return next_ticks(parse_schedule(expr, tz), n, after)

    def check(self) -> Checked:
        """What this app declares. Raises `UsageError` if that is nothing. It needs no store."""
        from cronkit.client.previews import check_registry

        return check_registry(self.registry)

    def last_sync(self) -> Summary | None:
        """The summary of the latest `run_due` or `cronkit run --once`, by any caller."""
        from cronkit.storage.summary import last_summary

        return last_summary(self.store)

    # Steering a job, on whichever runner has it.

    def trigger(
        self, job: str, *, wait: bool = False, scheduled_at: datetime | date | None = None, force: bool = False
    ) -> Triggered:
        """Ask for a run now, under the job's lock, even if it is paused.

        `scheduled_at` reruns a tick that has passed, and a date means its only tick. With `force` it may be any time.

        `wait` returns once the run has ended, retries included. It raises `CronkitError` if no live runner has
        declared the job for 10 seconds; the run stays wanted.
        """
        from cronkit.client.jobs.steering import trigger

        return trigger(self.store, job, wait, scheduled_at, force)

    def abort(self, job: str, reason: str = "aborted on request") -> Steered:
        """Ask the present run to stop, or end one that is waiting to be retried. It is not tried again."""
        from cronkit.client.jobs.steering import steer
        from cronkit.policy.events import Abort

        return steer(self.store, job, Abort(check_text(reason, "reason", LONGEST_REASON)))

    def pause(self, job: str) -> Steered:
        """Skip the job's ticks and hold its retries until `resume`. A running attempt goes on."""
        from cronkit.client.jobs.steering import steer
        from cronkit.policy.events import Pause

        return steer(self.store, job, Pause())

    def resume(self, job: str) -> Steered:
        """Go on from the next tick. Those that passed during the pause stay skipped."""
        from cronkit.client.jobs.steering import steer
        from cronkit.policy.events import Resume

        return steer(self.store, job, Resume())

    def retire(self, app: str) -> list[str]:
        """Say that an app has left the namespace for good. Returns its jobs, which now count as dropped.

        Its names pass to any other app that declares them. It is refused while the app has a live runner.
        """
        from cronkit.client.jobs.retiring import retire

        return retire(self.store, check_text(app, "app", LONGEST_REASON))

    # Running jobs in this process.

    def start(self, *, concurrency: int = _CONCURRENCY) -> None:
        """Run jobs in the background until `stop`. It returns at once, even if the store is down.

        Called on an event loop, it runs async jobs on that loop.
        """
        from cronkit.runner.embedded import running_loop

        self._start(concurrency, running_loop())

    def stop(self, grace: Duration = 20) -> None:
        """Start nothing new, wait up to `grace` for runs to finish, then abort the rest.

        Called from a job or a hook, it returns at once and the stopping goes on behind it.
        """
        self._request_stop(grace)()

    def running(self, *, concurrency: int = _CONCURRENCY, grace: Duration = 20) -> RunningBlock:
        """`start` and `stop` as a block, for `with` or `async with`."""
        to_ms(grace, "grace")
        return RunningBlock(self, concurrency, grace)

    @asynccontextmanager
    async def lifespan(self, host: object = None) -> AsyncIterator[None]:
        """For `FastAPI(lifespan=app.lifespan)`, and Starlette and Litestar likewise."""
        async with self.running():
            yield

    def run(self, *, concurrency: int = _CONCURRENCY, grace: Duration = 20) -> None:
        """Run jobs in this process until Ctrl-C or `stop`."""
        to_ms(grace, "grace")
        if runner := self._start(concurrency, loop=None):
            try:
                runner.wait()
            finally:
                if runner.is_running:
                    self.stop(grace)

    def run_due(self, *, concurrency: int = _CONCURRENCY, loop: AbstractEventLoop | None = None) -> Summary:
        """Run what is due and return when it has finished. Later retries stay stored. Callers may overlap.

        Async jobs run on `loop`, which another thread must be running, or else on one that is kept for the next call.
        """
        from cronkit.runner.embedded import run_due
        from cronkit.storage.summary import Summary

        if is_store_throwaway():  # Its locks are not the fleet's, so no job may run.
            return Summary(datetime.now(UTC), ran=0, ok=0, failed=0, retrying=0, skipped=0, missed=0, next_due_at=None)
        if _instead_of_start:
            _instead_of_start()
        if self._simulated:
            raise UsageError("app.run_due() cannot be used in a simulation: clock.advance(0) runs what is due")
        return run_due(self._hosted(concurrency), loop)

    @property
    def _runner(self) -> EmbeddedRunner | None:
        return self._simulated or (self._embedded if self._embedded and self._embedded.is_running else None)

    def _hosted(self, concurrency: int) -> HostedApp:
        from cronkit.runner.embedded import HostedApp

        check_count(concurrency, "concurrency", _MOST_CONCURRENCY)
        store, url = self.store, self._settings.address(for_runner=True)[0]
        return HostedApp(self.registry, store, url, self.namespace, self.tasks.add_within_run, concurrency)

    def _start(self, concurrency: int, loop: AbstractEventLoop | None) -> EmbeddedRunner | None:
        from cronkit.runner.embedded import EmbeddedRunner

        if instead := _instead_of_start:
            instead()
        if instead or self._simulated:
            return None
        if self._runner:
            raise UsageError("This app is already running in this process: call app.stop() first")
        self._embedded = runner = EmbeddedRunner(self._hosted(concurrency), once=False, loop=loop)
        runner.start()
        return runner

    def _request_stop(self, grace: Duration) -> Callable[[], None]:
        """Returns a function that waits for the stop."""
        grace_ms = to_ms(grace, "grace")
        if (runner := self._embedded) is None:
            return lambda: None
        runner.lifecycle.request_stop(grace_ms)
        return runner.wait

    @contextmanager
    def _simulating(self, observer: Observer) -> Iterator[EmbeddedRunner]:
        from cronkit.runner.embedded import EmbeddedRunner
        from cronkit.runner.store_clock import SimulatedClock

        if self._runner:
            raise UsageError("This app is already running or being simulated: simulate it before it starts")
        with self._settings.in_memory():
            hosted = self._hosted(_CONCURRENCY)
            self._simulated = EmbeddedRunner(hosted, once=False, observers=[observer], clock=SimulatedClock())
            try:
                yield self._simulated
            finally:
                self._simulated = None


class RunningBlock:
    def __init__(self, app: App, concurrency: int, grace: Duration) -> None:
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


class AsyncApp:
    """If you cancel an `await` of one of these calls, the call itself may still complete."""

    def __init__(self, app: App) -> None:
        from cronkit.client.aio import AsyncTasks, in_thread

        self.tasks = AsyncTasks(app.tasks)
        self.status = in_thread(app.status)
        self.survey = in_thread(app.survey)
        self.history = in_thread(app.history)
        self.logs = in_thread(app.logs)
        self.health = in_thread(app.health)
        self.now = in_thread(app.now)
        self.next = in_thread(app.next)
        self.check = in_thread(app.check)
        self.trigger = in_thread(app.trigger)
        self.abort = in_thread(app.abort)
        self.pause = in_thread(app.pause)
        self.resume = in_thread(app.resume)
        self.retire = in_thread(app.retire)
        self.last_sync = in_thread(app.last_sync)
        self.stop = in_thread(app.stop)
        self._app = app

    async def start(self, *, concurrency: int = _CONCURRENCY) -> None:
        """Async jobs run on the caller's loop."""
        self._app.start(concurrency=concurrency)

    async def run_due(self, *, concurrency: int = _CONCURRENCY) -> Summary:
        """Async jobs run on the caller's loop."""
        from asyncio import get_running_loop

        from cronkit.client.aio import in_own_thread

        return await in_own_thread(partial(self._app.run_due, concurrency=concurrency, loop=get_running_loop()))


default_app = App()
