"""An attempt's progress and output, passed on to the coordinator a few times a second at most."""

from collections.abc import Callable

from cronkit.storage.output import Text
from cronkit.uptime import uptime
from cronkit.worker.capture import Capture
from cronkit.worker.protocol import FromWorker, Output, ProgressUpdate

_INTERVAL = 100


class Updates:
    def __init__(self, key: str, send: Callable[[FromWorker], None]) -> None:
        self._key, self._send = key, send
        self._progress: ProgressUpdate | None = None
        self._capture: Capture | None = None
        self._has_new_output = False
        self._sent_at = 0.0

    def note_progress(self, done: float, total: float | None) -> None:
        self._progress = ProgressUpdate(self._key, done, total)
        if uptime() - self._sent_at > _INTERVAL:
            self.send()

    def note_output(self, text: str) -> None:
        capture = self._capture = self._capture or Capture()
        capture.write(text)
        self._has_new_output = True
        if text.endswith("\n") and uptime() - self._sent_at > _INTERVAL:
            self.send()

    def send(self) -> None:
        """Pass on what the coordinator has not seen."""
        progress, self._progress = self._progress, None
        if progress:
            self._sent_at = uptime()
            self._send(progress)
        if (capture := self._capture) and self._has_new_output:
            self._sent_at, self._has_new_output = uptime(), False
            self._send(Output(self._key, capture.text()))

    def close(self) -> Text | None:
        """Drop what is unsent, and return the whole output."""
        capture, self._capture, self._progress = self._capture, None, None
        return capture.text() if capture else None
