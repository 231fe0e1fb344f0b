"""An attempt's progress and output, passed on to the coordinator a few times a second at most."""

from collections.abc import Callable

from cronkit.uptime import uptime
from cronkit.worker.capture import Capture
from cronkit.worker.protocol import FromWorker, Output, ProgressUpdate

_INTERVAL = 100


class Updates:
    def __init__(self, key: str, send: Callable[[FromWorker], None]) -> None:
        self.output = Capture()
        """What has yet to be sent."""
        self._key, self._send = key, send
        self._progress: ProgressUpdate | None = None
        self._sent_at = 0.0

    def note_progress(self, done: float, total: float | None) -> None:
        self._progress = ProgressUpdate(self._key, done, total)
        if uptime() - self._sent_at > _INTERVAL:
            self.send()

    def note_output(self, text: str) -> None:
        self.output.write(text)
        if text.endswith("\n") and uptime() - self._sent_at > _INTERVAL:
            self.send()

    def send(self) -> None:
        """Pass on what the coordinator has not seen."""
        progress, self._progress = self._progress, None
        if progress:
            self._sent_at = uptime()
            self._send(progress)
        if text := self.output.take():
            self._sent_at = uptime()
            self._send(Output(self._key, text))
