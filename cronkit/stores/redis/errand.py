"""Work that has no timeout of its own, such as a name lookup, done where it can be abandoned."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

T = TypeVar("T")


def start_errand(work: Callable[[], T]) -> Future[T]:
    """An executor would not do: its threads outlive the work, and hold up the interpreter's exit."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    try:
        Thread(target=run, name="cronkit-redis", daemon=True).start()
    except RuntimeError:  # No thread can start while the interpreter exits.
        run()
    return future
