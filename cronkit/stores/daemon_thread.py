"""Running a blocking call on a thread, so that the caller can stop waiting for it.

The stores connect this way, because no driver's timeout covers a name lookup, or a host with several addresses.
"""

from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from threading import Thread
from typing import TypeVar

T = TypeVar("T")


def run_on_daemon_thread(work: Callable[[], T]) -> Future[T]:
    """Start `work` with the caller's context variables, which is where the SQL stores keep their deadline.

    An executor would not do: its threads outlive the work, and hold up the interpreter's exit.
    """
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    try:
        Thread(target=copy_context().run, args=[run], name="cronkit-connect", daemon=True).start()
    except RuntimeError:  # No thread can start while the interpreter exits.
        run()
    return future
