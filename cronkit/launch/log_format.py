"""The form of a line in the log of `cronkit run`, and the handler that gives it to what jobs log."""

import logging
import time
from typing import Any

import msgspec

from cronkit.definitions.context import moment
from cronkit.text import printable
from cronkit.worker.printing import EXCEPTIONS_LOGGER

_JOB_LOGGER = "cronkit.job"


def log_time() -> str:
    return moment(int(time.time() * 1000)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def log_line(now: str, level: str, message: str, fields: dict[str, Any], as_json: bool) -> str:
    if as_json:
        return msgspec.json.encode({"time": now, "level": level.lower(), "message": message, **fields}).decode()
    return f"{now} {level.ljust(7)} {message}".replace("\n", "\n    ")


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        message, fields = super().format(record), {"logger": record.name}
        if record.name == _JOB_LOGGER:
            fields |= {key: getattr(record, key) for key in ("job", "attempt", "run_id") if hasattr(record, key)}
        if not self._as_json:
            message = f"{fields.get('job', record.name)}: {message}"
        return log_line(log_time(), record.levelname, printable(message, lines=True), fields, self._as_json)


def show_job_logs(*, as_json: bool) -> logging.Handler:
    """Show `ctx.log`, and other loggers' warnings, for as long as the app has not set logging up."""
    handler = logging.lastResort = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json))
    handler.addFilter(lambda record: record.levelno >= logging.root.getEffectiveLevel() or record.name == _JOB_LOGGER)
    handler.addFilter(lambda record: record.name != EXCEPTIONS_LOGGER)  # The runner logs it with the result.
    return handler
