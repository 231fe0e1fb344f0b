"""Which attempt the running code belongs to."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:  # Every process that adds a task imports this module.
    from cronkit.worker.leftovers import Leftovers
    from cronkit.worker.protocol import Start


class Tracked(Protocol):
    """What the task calls and the wrappers of the standard library use of an `Execution`."""

    is_over: bool
    is_alone: bool
    start: Start

    @property
    def leftovers(self) -> Leftovers: ...
    def record_output(self, text: str) -> None: ...


current: ContextVar[Tracked | None] = ContextVar("cronkit attempt", default=None)


@contextmanager
def running_as(execution: Tracked | None) -> Iterator[None]:
    token = current.set(execution)
    try:
        yield
    finally:
        current.reset(token)


def through(tracker: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    """`original`, except that in an attempt `tracker` is called with the attempt, `original` and the arguments."""

    @wraps(original)
    def tracked(*args: Any, **kwargs: Any) -> Any:
        execution = current.get()
        if execution is None or execution.is_over:
            return original(*args, **kwargs)
        return tracker(execution, original, *args, **kwargs)

    if tracked.__module__ == "posix":
        tracked.__module__ = "os"  # Where pickle must find it.
    return tracked
