"""Declaring jobs, task handlers and hooks."""

import inspect
import sys
from collections.abc import Callable, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial, wraps
from types import FrameType
from typing import Any, TypeVar, Unpack, cast, get_args

from cronkit.api.connection import Connection
from cronkit.api.handler import Call, HandlerDecorator
from cronkit.definitions.definition import Definition, JobOptions, TaskOptions, choose, define_handler, define_job
from cronkit.definitions.hooks import EventName
from cronkit.errors import UsageError
from cronkit.schedules import ScheduleLike

Fn = TypeVar("Fn", bound=Callable[..., Any])


class Declaring(Connection):
    def cron(self, name: str, schedule: ScheduleLike = "", **options: Unpack[JobOptions]) -> Callable[[Fn], Fn]:
        """Declare the decorated function as a job. It stays callable as it is."""
        caller = sys._getframe(1)
        place = _place(caller)
        if callable(name) or schedule == "":
            raise UsageError(f'@cron at {place} needs a name and a schedule, as in @cron("report", "0 2 * * *")')
        if _is_inside_function(caller):
            raise UsageError(
                f"Job {name!r} ({place}): @cron is for a module's top level, where every runner sees it on import. "
                "Inside a function, call app.add_job(name, schedule, fn) instead."
            )

        def decorate(fn: Fn) -> Fn:
            self._declare(define_job(name, schedule, fn, None, options, place))
            return fn

        return decorate

    def add_job(
        self,
        name: str,
        schedule: ScheduleLike,
        fn: Callable[..., Any],
        args: Mapping[str, Any] | None = None,
        **options: Unpack[JobOptions],
    ) -> None:
        """Declare a job from start-up code, or on a running embedded app. `args` are passed to `fn` by name."""
        self._declare(define_job(name, schedule, fn, args, options, _place(sys._getframe(1))))

    def task(self, name: str, **options: Unpack[TaskOptions]) -> HandlerDecorator:
        """Declare the decorated function as the handler of the tasks with this name."""
        place = _place(sys._getframe(1))
        if callable(name):
            raise UsageError(f'@app.task at {place} needs a name, as in @app.task("remind")')

        def decorate(fn: Any) -> Any:
            definition = define_handler(name, fn, options, place)

            def with_args(*by_position: Any, **args: Any) -> Call:
                names = [one for one in inspect.signature(fn).parameters if one != definition.parameters.context]
                named = dict(zip(names, by_position, strict=False))
                if len(named) < len(by_position) or named.keys() & args.keys():
                    raise UsageError(f"Task {name!r}: with_args got too many arguments. Give each once, by name")
                return Call(name, named | args)

            self._declare(definition)
            with suppress(AttributeError):  # A bound method takes no attributes; its tasks are added by name.
                fn.with_args = with_args
            return fn

        return cast(HandlerDecorator, decorate)

    def on(self, event: EventName) -> Callable[[Fn], Fn]:
        """Call the decorated function on each such event, with the `Event` if it takes a parameter."""
        choose("The event", event, get_args(EventName))

        def decorate(fn: Fn) -> Fn:
            self.registry.hooks.setdefault(event, []).append(_taking_one(fn, f"The {event} hook", "event"))
            return fn

        return decorate

    def around(self, fn: Fn) -> Fn:
        """Wrap each attempt in a context manager, given as a generator or as a function that returns one."""
        manager: Callable[..., Any] = fn
        if inspect.isgeneratorfunction(fn):
            manager = contextmanager(fn)
        elif inspect.isasyncgenfunction(fn):
            manager = asynccontextmanager(fn)
        self.registry.arounds.append(_taking_one(manager, "@app.around", "ctx"))
        self.registry.around_functions.append(fn)
        return fn

    def _declare(self, definition: Definition) -> None:
        self.registry.add(definition)


def _place(frame: FrameType) -> str:
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def _is_inside_function(frame: FrameType | None) -> bool:
    while frame and frame.f_code.co_name in ("<listcomp>", "<dictcomp>", "<setcomp>"):
        frame = frame.f_back
    return bool(frame and frame.f_code.co_flags & inspect.CO_OPTIMIZED)


def _taking_one(fn: Callable[..., Any], what: str, parameter: str) -> Callable[[Any], Any]:
    """`fn` as a function of one argument, which it may ignore."""
    signature = inspect.signature(fn)
    with suppress(TypeError):
        signature.bind(None)
        return fn
    try:
        signature.bind()
    except TypeError:
        raise UsageError(f"{what} {fn!r} takes {signature}: it must take ({parameter}) or nothing") from None
    return wraps(fn)(partial(_without_argument, fn))


def _without_argument(fn: Callable[[], Any], _: object) -> Any:
    return fn()
