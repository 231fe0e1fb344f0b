"""What an attempt sends to `sys.stdout`, `sys.stderr` and `logging`. It still goes wherever it was going.

If the attempt has a process to itself, the coordinator reads its standard streams, and only log records that go
elsewhere are taken here.
"""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, TextIO

from cronkit.worker.current import Tracked, current, through
from cronkit.worker.patches import replaced
from cronkit.worker.serializing import users_frames

EXCEPTIONS_LOGGER = "cronkit.job.exception"
_PLAIN = logging.Formatter("%(levelname)s %(name)s: %(message)s")


class Handling:
    """What has become of the record that is being logged."""

    def __init__(self, record: logging.LogRecord | None) -> None:
        self.record = record
        self.was_printed = self.was_stored = False
        self.texts: dict[logging.Handler, str] = {}


_handling: ContextVar[Handling | None] = ContextVar("cronkit record", default=None)


class _Tee:
    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        # Code that kept an earlier tee may have it inside this one.
        if (execution := current.get()) and isinstance(text, str) and not isinstance(self.stream, _Tee):
            if handling := _handling.get():
                handling.was_printed = True
            if not execution.is_alone:
                execution.record_output(text)
        return self.stream.write(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextmanager
def capturing() -> Iterator[None]:
    with ExitStack() as stack:
        for name in ("stdout", "stderr"):
            if getattr(sys, name):
                stack.enter_context(replaced(sys, name, _Tee))
        stack.enter_context(replaced(logging.Logger, "callHandlers", partial(through, _call_handlers)))
        stack.enter_context(replaced(logging.Handler, "format", partial(through, _format)))
        if (logger := logging.getLogger("cronkit.job")).level == logging.NOTSET:
            logger.setLevel(level := min(logging.INFO, logger.getEffectiveLevel()))
            stack.callback(lambda: logger.setLevel(logging.NOTSET if logger.level == level else logger.level))
        yield


def _format(_: Tracked, format: Callable[..., str], handler: logging.Handler, record: logging.LogRecord) -> str:
    text = format(handler, record)
    if handling := _handling.get():
        handling.texts[handler] = text
    return text


def _call_handlers(
    execution: Tracked, call_handlers: Callable[..., None], logger: logging.Logger, record: logging.LogRecord
) -> None:
    handling = outer if (outer := _handling.get()) and outer.record is record else Handling(record)
    token = _handling.set(handling)
    try:
        call_handlers(logger, record)
    finally:
        _handling.reset(token)
    if handling.was_printed or (handling is outer and not handling.texts):
        return
    with suppress(Exception):  # The handlers have reported a bad format in their usual way.
        if (text := _safe_text(logger, record, handling.texts)) is not None:
            execution.record_output(text + "\n")
            handling.was_stored = True


def log_exception(error: BaseException, extra: dict[str, object]) -> Handling:
    """Through the app's own logging, where Sentry and its like are listening."""
    logger, frames = logging.getLogger(EXCEPTIONS_LOGGER), users_frames(error)
    code, line = (frames.tb_frame.f_code, frames.tb_lineno) if frames else (log_exception.__code__, 0)
    message = "%s failed on attempt %d", (extra["job"], extra["attempt"]), (type(error), error, frames)
    handling = Handling(None)
    with suppress(Exception):  # The app's filters and record factory may raise anything.
        handling.record = logger.makeRecord(logger.name, logging.ERROR, code.co_filename, line, *message, code.co_name)
        vars(handling.record).update(extra)
        token = _handling.set(handling)
        try:
            if logger.isEnabledFor(logging.ERROR):
                logger.handle(handling.record)
        finally:
            _handling.reset(token)
    return handling


def _safe_text(logger: logging.Logger, record: logging.LogRecord, texts: dict[logging.Handler, str]) -> str | None:
    """The record as its handlers wrote it. If one may have hidden what another showed, there is no safe text."""
    if not (handlers := list(_handlers_of(logger))):
        return _PLAIN.format(record)
    reached = [handler for handler in handlers if record.levelno >= handler.level]
    # A queue's handler formats a record before the filters behind it have seen it.
    if not reached or any(handler not in texts or hasattr(handler, "queue") for handler in reached):
        return None
    # A handler with a `format` of its own may hide more after the inherited one.
    written = [texts[one] if type(one).format is logging.Handler.format else one.format(record) for one in reached]
    if len(set(written)) == 1:
        return written[0]
    message = record.getMessage()
    return message if all(message in text for text in written) else None


def _handlers_of(logger: logging.Logger | None) -> Iterator[logging.Handler]:
    while logger:
        yield from (handler for handler in logger.handlers if not isinstance(handler, logging.NullHandler))
        logger = logger.parent if logger.propagate else None
