"""An attempt's `print` and `logging` output. It still goes wherever it was going."""

import logging
import sys
import threading
from collections.abc import Iterable
from typing import Any, TextIO

from cronkit.storage.output import Text
from cronkit.worker.tracking import current

KEPT_AT_EACH_END = 16_000


class Capture:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._head = ""
        self._tail: list[str] = []
        self._tail_length = self._omitted = 0

    def write(self, text: str) -> None:
        text = text if text.isascii() else text.encode(errors="backslashreplace").decode()
        with self._lock:
            if (room := KEPT_AT_EACH_END - len(self._head)) > 0:
                self._head, text = self._head + text[:room], text[room:]
            if text:
                self._tail.append(text)
                self._tail_length += len(text)
                if self._tail_length > 2 * KEPT_AT_EACH_END:
                    self._trim()

    def text(self) -> Text:
        with self._lock:
            self._trim()
            return Text(self._head, self._omitted, self._tail[0])

    def _trim(self) -> None:
        tail = "".join(self._tail)[-KEPT_AT_EACH_END:]
        self._omitted += self._tail_length - len(tail)
        self._tail, self._tail_length = [tail], len(tail)


class _Tee:
    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        if (execution := current.get()) and isinstance(text, str):
            execution.record_output(text)
        return self.stream.write(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def tee_streams() -> None:
    """They stay so: code may have kept a reference, and outside an attempt they only pass text on."""
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) and not isinstance(stream, _Tee):
            setattr(sys, name, _Tee(stream))
    logger = logging.getLogger("cronkit.job")
    if logger.level == logging.NOTSET:
        logger.setLevel(min(logging.INFO, logger.getEffectiveLevel()))
