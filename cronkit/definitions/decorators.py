"""The decorators behind `@cron` and `@app.task`."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any, TypeVar, cast

from cronkit.definitions.definition import Definition, JobOptions, TaskOptions, define_handler, define_job
from cronkit.definitions.handler import Call, HandlerDecorator
from cronkit.errors import UsageError
from cronkit.schedules import ScheduleLike

Fn = TypeVar("Fn", bound=Callable[..., Any])


def job_decorator(
    name: str, schedule: ScheduleLike, options: JobOptions, caller: FrameType, declare: Callable[[Definition], None]
) -> Callable[[Fn], Fn]:
    place = place_of(caller)
    if callable(name) or schedule == "":
        raise UsageError(f'@cron at {place} needs a name and a schedule, as in @cron("report", "0 2 * * *")')
    if _is_inside_function(caller):
        raise UsageError(
            f"Job {name!r} ({place}): @cron is for a module's top level, where every runner sees it on import. "
            "Inside a function, call app.add_job(name, schedule, fn) instead."
        )

    def decorate(fn: Fn) -> Fn:
        declare(define_job(name, schedule, fn, None, options, place)._replace(by_decorator=True))
        return fn

    return decorate


def handler_decorator(
    name: str, options: TaskOptions, caller: FrameType, declare: Callable[[Definition], None]
) -> HandlerDecorator:
    place = place_of(caller)
    if callable(name):
        raise UsageError(f'@app.task at {place} needs a name, as in @app.task("remind")')

    def decorate(fn: Any) -> Any:
        definition = define_handler(name, fn, options, place)._replace(by_decorator=True)

        def with_args(*by_position: Any, **args: Any) -> Call:
            names = [one for one in inspect.signature(fn).parameters if one != definition.parameters.context]
            named = dict(zip(names, by_position, strict=False))
            if len(named) < len(by_position) or named.keys() & args.keys():
                raise UsageError(f"Task {name!r}: with_args got too many arguments. Give each once, by name")
            return Call(name, named | args)

        declare(definition)
        with suppress(AttributeError):  # A bound method takes no attributes; its tasks are added by name.
            fn.with_args = with_args
        return fn

    return cast(HandlerDecorator, decorate)


def place_of(frame: FrameType) -> str:
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def _is_inside_function(frame: FrameType | None) -> bool:
    while frame and frame.f_code.co_name in ("<listcomp>", "<dictcomp>", "<setcomp>"):
        frame = frame.f_back
    return bool(frame and frame.f_code.co_flags & inspect.CO_OPTIMIZED)
