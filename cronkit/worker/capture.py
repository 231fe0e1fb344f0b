"""The two ends of an attempt's output, however long that is."""

import threading

from cronkit.storage.output import Text

KEPT_AT_EACH_END = 16_000


class Capture:
    def __init__(self) -> None:
        self.has_news = False
        """Since `text` was last called."""
        self._lock = threading.RLock()
        self._head = ""
        self._tail: list[str] = []
        self._tail_length = self._omitted = 0

    def write(self, text: str) -> None:
        text = text if text.isascii() else text.encode(errors="backslashreplace").decode()
        with self._lock:
            self.has_news |= bool(text)
            if (room := KEPT_AT_EACH_END - len(self._head)) > 0:
                self._head, text = self._head + text[:room], text[room:]
            if text:
                self._tail.append(text)
                self._tail_length += len(text)
                if self._tail_length > 2 * KEPT_AT_EACH_END:
                    self._trim()

    def extend(self, more: Text) -> None:
        """With what another capture took."""
        with self._lock:
            self.write(more.head)
            self._omitted += more.omitted  # If it omitted any, its tail pushes out all of this one's.
            self.write(more.tail)

    def text(self) -> Text:
        with self._lock:
            self._trim()
            self.has_news = False
            return Text(self._head, self._omitted, self._tail[0])

    def take(self) -> Text | None:
        """Return the text, if there is any, and start again."""
        with self._lock:
            text = self.text()
            self._head, self._tail, self._tail_length, self._omitted = "", [], 0, 0
        return text if text.head else None

    def _trim(self) -> None:
        tail = "".join(self._tail)[-KEPT_AT_EACH_END:]
        self._omitted += self._tail_length - len(tail)
        self._tail, self._tail_length = [tail], len(tail)
