"""What is allowed, but is probably not what was meant."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import FunctionType

from cronkit.definitions.definition import Definition
from cronkit.durations import format_ms

_MOST_DECORATORS = 8


def likely_mistakes(definitions: Iterable[Definition]) -> Iterator[str]:
    for one in definitions:
        if one.backoff and one.backoff.looks_like_milliseconds:
            yield (
                f"{one.name!r} ({one.place}): backoff is in seconds, so it waits up to "
                f'{format_ms(max(one.backoff.delays))}. For milliseconds, write delays such as "500ms".'
            )
        if one.by_decorator and _is_decorated_again(one.fn):
            ours = "@cron" if one.schedule else "@app.task"
            yield (
                f"{one.name!r} ({one.place}): a decorator above {ours} is left out when cronkit calls the function. "
                f"Put {ours} on top."
            )


def _is_decorated_again(fn: object) -> bool:
    """Whether the function's name in its module has come to mean something that wraps it."""
    module = sys.modules.get(getattr(fn, "__module__", ""))
    layer = [bound] if (bound := getattr(module, "__dict__", {}).get(getattr(fn, "__name__", ""), fn)) is not fn else []
    for _ in range(_MOST_DECORATORS):
        layer = [inner for outer in layer for inner in _held_by(outer) if callable(inner)][:100]
        if any(inner is fn for inner in layer):
            return True
    return False


def _held_by(wrapper: object) -> Iterator[object]:
    with suppress(AttributeError):  # Not `vars`, which would make a lazy proxy load.
        yield from object.__getattribute__(wrapper, "__dict__").values()
    for cell in (wrapper.__closure__ or ()) if type(wrapper) is FunctionType else ():
        with suppress(ValueError):
            yield cell.cell_contents
