"""A request to stop, which running code can poll or wait for."""

import threading
from collections.abc import Callable

from cronkit.durations import SECOND, Duration, to_ms
from cronkit.errors import Aborted

# One lock for all: most signals are never aborted, and each attempt has its own. Reentrant, for signal handlers.
_lock = threading.RLock()


class AbortSignal:
    __slots__ = ("_listeners", "_reason", "_was_seen")

    def __init__(self) -> None:
        self._reason: str | None = None
        self._listeners: tuple[Callable[[], object], ...] = ()
        self._was_seen = False

    @property
    def aborted(self) -> bool:
        return self.reason is not None

    @property
    def reason(self) -> str | None:
        if (reason := self._reason) is not None:
            self._was_seen = True
        return reason

    def abort(self, reason: object = None) -> None:
        """Set the signal. The first reason stands."""
        with _lock:
            if self._reason is not None:
                return
            self._reason = "aborted" if reason is None else str(reason)
            listeners, self._listeners = self._listeners, ()
            self._was_seen = bool(listeners)
        for listener in listeners:
            listener()

    def raise_if_aborted(self) -> None:
        if self.aborted:
            raise Aborted(self._reason)

    def wait(self, timeout: Duration | None = None) -> bool:
        """Sleep until the signal is set or the time is up, and return `aborted`. It blocks the thread."""
        if isinstance(timeout, int | float):
            timeout = max(timeout, 0)
        seconds = None if timeout is None else to_ms(timeout, "timeout") / SECOND
        event = threading.Event()
        unsubscribe = self.subscribe(event.set)
        try:
            return event.wait(seconds)
        finally:
            unsubscribe()

    def subscribe(self, listener: Callable[[], object]) -> Callable[[], None]:
        """Call `listener` once the signal is set, which may be now. Returns a function that undoes this."""

        def unsubscribe() -> None:
            with _lock:
                self._listeners = tuple(other for other in self._listeners if other is not listener)

        with _lock:
            if not self.aborted:
                self._listeners += (listener,)
                return unsubscribe
        listener()
        return unsubscribe


def was_seen(signal: AbortSignal) -> bool:
    """Whether any code has learnt that the signal is set."""
    return signal._was_seen
