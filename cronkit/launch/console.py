"""The log of `cronkit run`, as text or as JSON lines, on standard error."""

import logging
from typing import Any

from cronkit.launch.log_format import log_line, log_time
from cronkit.runner.events import Report
from cronkit.runner.processes.relay import STDERR, relay
from cronkit.runner.reporting.log_lines import describe_report, level_of, timestamp, with_traceback
from cronkit.text import printable
from cronkit.uptime import uptime

_LONGEST_FLUSH = 300


class Console(logging.Handler):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json, self._relay = as_json, relay(STDERR)
        self._relay.note_of_dropped = self._note_of_dropped

    def emit(self, record: logging.LogRecord) -> None:
        message = printable(self.format(record), lines=True)
        self._put([log_line(log_time(), record.levelname, message, {}, self._as_json)])

    def __call__(self, reports: list[Report]) -> None:
        if not reports:
            return
        now, lines = log_time(), []
        for report in reports:
            level = logging.getLevelName(level_of(report))
            message = describe_report(report) if self._as_json else with_traceback(report)
            lines.append(log_line(now, level, message, _fields(report) if self._as_json else {}, self._as_json))
        self._put(lines)

    def _put(self, lines: list[str]) -> None:
        self._relay.put(("\n".join(lines) + "\n").encode())

    def _note_of_dropped(self, lines: int) -> bytes:
        note = f"{lines:,} lines were dropped, because nothing was reading this log."
        return f"{log_line(log_time(), 'WARNING', note, {}, self._as_json)}\n".encode()

    def flush(self) -> None:
        self._relay.flush(uptime() + _LONGEST_FLUSH)


def _fields(report: Report) -> dict[str, Any]:
    record, entry = report.record, report.entry
    about = entry or report.alert or record.run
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
            "traceback": report.traceback and report.traceback.text,
        }
    return fields
