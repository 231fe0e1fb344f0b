"""The type of a function under `@app.task`."""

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


class Handler(Protocol[Full, Args, Result]):
    def __call__(self, *args: Full.args, **kwargs: Full.kwargs) -> Result: ...
    def with_args(self, *args: Args.args, **kwargs: Args.kwargs) -> Call: ...


class HandlerDecorator(Protocol):
    @overload
    def __call__(
        self, fn: Callable[Concatenate[Context, Args], Result], /
    ) -> Handler[Concatenate[Context, Args], Args, Result]: ...
    @overload
    def __call__(self, fn: Callable[Args, Result], /) -> Handler[Args, Args, Result]: ...
