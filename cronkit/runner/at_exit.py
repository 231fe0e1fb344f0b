"""Stopping embedded runners when their host exits, while their jobs can still use thread pools."""

import atexit
import threading
from collections.abc import Callable
from concurrent.futures import process, thread
from contextlib import suppress

from cronkit.worker.tracking import is_an_attempts

_stops: list[Callable[[], None]] = []
add, remove = _stops.append, _stops.remove


def _stop_all() -> None:
    for stop in _stops.copy():
        stop()


def _stop_unless_host_goes_on() -> None:
    """The main thread has ended, but the host may live on in others."""
    pools = {*thread._threads_queues, *process._threads_wakeups}
    others = set(threading.enumerate()) - pools - {threading.main_thread()}
    if all(one.daemon or is_an_attempts(one) for one in others):
        _stop_all()


# These are called in reverse order, so this one comes before the pools', which come before any of `atexit`.
with suppress(RuntimeError):  # The main thread has already ended.
    threading._register_atexit(_stop_unless_host_goes_on)  # type: ignore[attr-defined]
atexit.register(_stop_all)
