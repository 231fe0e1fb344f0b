"""The type of a function under `@app.task`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Concatenate, NamedTuple, ParamSpec, Protocol, TypeVar, overload

from cronkit.definitions.context import Context

Full = ParamSpec("Full")
Args = ParamSpec("Args")
Result = TypeVar("Result", covariant=True)


class Call(NamedTuple):
    """A handler's name with its arguments, for `app.tasks.add`."""

    name: str
    args: dict[str, Any]


class Handler(Protocol[Full, Result]):
    def __call__(self, *args: Full.args, **kwargs: Full.kwargs) -> Result: ...

    # Overloaded here and not on the decorator, where an unannotated `ctx` would make the whole handler `Any`.
    @overload
    def with_args(  # type: ignore[misc]  # Not every handler takes a context: those use the next form.
        self: Callable[Concatenate[Context, Args], object], *args: Args.args, **kwargs: Args.kwargs
    ) -> Call: ...
    @overload
    def with_args(self, *args: Full.args, **kwargs: Full.kwargs) -> Call: ...


class HandlerDecorator(Protocol):
    def __call__(self, fn: Callable[Full, Result], /) -> Handler[Full, Result]: ...
