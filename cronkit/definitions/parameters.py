"""How to call a user's function."""

import inspect
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache, partial, wraps
from typing import Any, NamedTuple

from cronkit.definitions.context import Context
from cronkit.errors import UsageError

_CONTEXT_AS_TEXT = r"['\"]?((\w+\.)?Optional\[)?(\w+\.)?Context\]?( \| None)?['\"]?"


class Parameters(NamedTuple):
    is_async: bool
    context: str | None
    """The name of the parameter that gets the context."""
    context_by_position: bool
    required: frozenset[str]
    accepted: frozenset[str] | None
    """None if the function takes any keyword."""

    def check(self, names: Iterable[str]) -> None:
        """Refuse argument names that do not fit."""
        given = set(names)
        if self.context in given:
            raise UsageError(f"args has {self.context!r}, the parameter that gets the context: rename one of them")
        if self.accepted is not None and (unknown := sorted(given - self.accepted)):
            takes = ", ".join(sorted(self.accepted)) or "no arguments"
            raise UsageError(f"args has {unknown[0]!r:.80}, but the function takes {takes}")
        if missing := sorted(self.required - given):
            raise UsageError(
                f"the function needs {missing[0]!r}, which nothing supplies: give it a default, pass it in args=, "
                "or name it ctx if it is the context"
            )


def parameters_of(fn: Callable[..., Any]) -> Parameters:
    if not callable(fn):
        raise UsageError(f"{fn!r:.80} is not a function: pass the function itself, without calling it")
    return _cached(fn) if inspect.isfunction(fn) else _inspect(fn)


def _inspect(fn: Callable[..., Any]) -> Parameters:
    target = fn
    while isinstance(target, partial):
        target = target.func
    if not inspect.isroutine(target) and not inspect.isclass(target):
        target = type(target).__call__
    if inspect.isgeneratorfunction(target) or inspect.isasyncgenfunction(target):
        raise UsageError("the function is a generator, so calling it would run none of its code: remove the yield")
    try:
        listed = list(inspect.signature(fn).parameters.values())
    except ValueError:
        raise UsageError(f"the parameters of {fn!r} cannot be read: wrap it in a function") from None
    named = [one for one in listed if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
    context = next((one for one in named if _is_context(one)), None)
    by_position = context is not None and context is listed[0] and context.kind != context.KEYWORD_ONLY
    for one in named:
        unreachable = not by_position if one is context else one.default is one.empty
        if one.kind == one.POSITIONAL_ONLY and unreachable:
            raise UsageError(f"the parameter {one.name!r} is positional-only, but is passed by name: remove the /")
    others = [one for one in named if one is not context and one.kind != one.POSITIONAL_ONLY]
    return Parameters(
        inspect.iscoroutinefunction(target),
        context.name if context else None,
        by_position,
        frozenset(one.name for one in others if one.default is one.empty),
        None if any(one.kind == one.VAR_KEYWORD for one in listed) else frozenset(one.name for one in others),
    )


_cached = lru_cache(maxsize=256)(_inspect)


def _is_context(parameter: inspect.Parameter) -> bool:
    annotation = parameter.annotation
    if isinstance(annotation, str):
        return parameter.name == "ctx" or bool(re.fullmatch(_CONTEXT_AS_TEXT, annotation))
    return parameter.name == "ctx" or annotation is Context or Context in getattr(annotation, "__args__", ())


def taking_one(fn: Callable[..., Any], what: str, parameter: str) -> Callable[[Any], Any]:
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
