"""Task ids. A process's ids sort in the order it made them, because tasks that are due together run in key order."""

import os
import re
import threading

_COUNTER_BITS = 12
_RANDOM_BYTES = 5
_SHAPE = re.compile(r"[0-9a-f]{24}")

_lock = threading.Lock()
_unused = 0


def new_ids(count: int, now: int) -> list[str]:
    """Each is the time, a counter that carries into it, and a random part that tells processes apart."""
    global _unused
    with _lock:
        first = max(_unused, now << _COUNTER_BITS)
        _unused = first + count
    suffixes = os.urandom(count * _RANDOM_BYTES).hex(" ", _RANDOM_BYTES).split()
    return [f"{serial:014x}{suffix}" for serial, suffix in enumerate(suffixes, first)]


def is_task_id(text: str) -> bool:
    return bool(_SHAPE.fullmatch(text))


def _replace_lock() -> None:
    global _lock
    _lock = threading.Lock()  # The thread that held it at the fork does not exist in the child.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_replace_lock)
