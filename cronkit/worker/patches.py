"""Wrapping the standard library's callables for as long as a runner lives in the process."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

_lock = threading.RLock()
_held: dict[Hashable, list[ExitStack]] = {}


@contextmanager
def shared(key: Hashable, make: Callable[[], AbstractContextManager[Any]]) -> Iterator[None]:
    """Enter it for the first user of the key and leave it after the last, since runners end in any order."""
    with _lock:
        if key in _held:
            stack = _held[key][0]
        else:
            stack = ExitStack()
            stack.enter_context(make())
        _held.setdefault(key, []).append(stack)
    try:
        yield
    finally:
        with _lock:
            _held[key].pop()
            if not _held[key]:
                del _held[key]
                stack.close()


@contextmanager
def replaced(owner: object, name: str, wrap: Callable[[Any], Any]) -> Iterator[None]:
    """If other code has wrapped it again meanwhile, it stays: outside an attempt a wrapper only passes calls on."""
    original = getattr(owner, name)
    setattr(owner, name, wrapper := wrap(original))
    try:
        yield
    finally:
        if getattr(owner, name) is wrapper:
            setattr(owner, name, original)
