"""The log of `cronkit run`, as text or as JSON lines, on standard error."""

import logging
import threading
from collections import deque
from contextlib import suppress
from typing import Any

from cronkit.launch.log_format import log_line, log_time
from cronkit.runner.events import Report
from cronkit.runner.reporting.log_lines import describe_report, level_of, timestamp
from cronkit.text import printable

_MOST_WAITING_BYTES = 64 * 1024 * 1024
_STDERR = 2


class Console(logging.Handler):
    """Writes on a thread of its own, because a full pipe must not stop leases from being renewed."""

    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json
        self._chunks: deque[bytes] = deque()
        self._waiting_bytes = self._dropped = 0
        self._changed = threading.Condition()
        threading.Thread(target=self._write, name="cronkit-log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        message = printable(self.format(record), lines=True)
        self._put([log_line(log_time(), record.levelname, message, {}, self._as_json)])

    def __call__(self, reports: list[Report]) -> None:
        if not reports:
            return
        now, lines = log_time(), []
        for report in reports:
            level, message = logging.getLevelName(level_of(report)), describe_report(report)
            if report.traceback and not self._as_json:
                message += "\n" + printable(report.traceback, lines=True)
            lines.append(log_line(now, level, message, _fields(report) if self._as_json else {}, self._as_json))
        self._put(lines)

    def _put(self, lines: list[str]) -> None:
        with self._changed:
            if self._waiting_bytes > _MOST_WAITING_BYTES:
                self._dropped += len(lines)
                return
            if self._dropped:
                note = f"{self._dropped:,} lines were dropped, because nothing was reading this log."
                lines, self._dropped = [log_line(log_time(), "WARNING", note, {}, self._as_json), *lines], 0
            chunk = ("\n".join(lines) + "\n").encode()
            self._chunks.append(chunk)
            self._waiting_bytes += len(chunk)
            self._changed.notify_all()

    def _write(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._chunks)
                chunk = self._chunks.popleft()
            with suppress(OSError), open(_STDERR, "wb", closefd=False) as stream:
                stream.write(chunk)
            with self._changed:
                self._waiting_bytes -= len(chunk)
                self._changed.notify_all()

    def flush(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting_bytes, timeout=0.3)


def _fields(report: Report) -> dict[str, Any]:
    record, entry = report.record, report.entry
    about = entry or record.run
    assert about
    fields: dict[str, Any] = {
        "event": report.event or "abort",
        "job": record.name,
        "task_id": record.task.id if record.task else None,
        "scheduled_at": timestamp(about.tick),
        "attempt": about.attempt,
    }
    if entry:
        fields |= {
            "status": entry.status,
            "duration": (entry.finished - entry.started) / 1000,
            "error": entry.error,
            "count": entry.count,
            "retry_at": None if entry.retry_at is None else timestamp(entry.retry_at),
            "traceback": report.traceback,
        }
    return fields
