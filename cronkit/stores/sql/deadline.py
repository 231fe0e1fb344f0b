"""One time limit for a whole call, which every wait beneath it can consult."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

CALL_SECONDS = 4.0
"""Leaves room, within the contract's 5 seconds, for a busy machine."""

_end = ContextVar("cronkit_sql_deadline", default=math.inf)


@contextmanager
def limit(seconds: float = CALL_SECONDS) -> Iterator[None]:
    """A nested limit can only shorten the one around it."""
    token = _end.set(min(_end.get(), time.monotonic() + seconds))
    try:
        yield
    finally:
        _end.reset(token)


def remaining() -> float:
    return min(max(_end.get() - time.monotonic(), 0), CALL_SECONDS)
