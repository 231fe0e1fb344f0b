"""A worker's exit. The interpreter's own would wait for threads, and copy a fork's memory only to free it."""

import atexit
import gc
import io
import os
import signal
from contextlib import suppress
from typing import IO, Any, NoReturn

import psutil

from cronkit.worker import family
from cronkit.worker.leftovers import helpers, session_members, unexplained
from cronkit.worker.process_state import flush_streams

_BUFFERED = {io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom}
_files_of_import: list[IO[Any]] = []


def _files() -> list[IO[Any]]:
    """Objects that the collector has frozen are not listed."""
    return [one for one in gc.get_objects() if type(one) in _BUFFERED]


def _flush(files: list[IO[Any]]) -> None:
    for file in files:
        with suppress(OSError, ValueError):
            file.flush()


def freeze() -> None:
    """After the import. A full collection would hold up a burst, and make a fork copy every object."""
    if psutil.Process().open_files():
        _files_of_import.extend(_files())
        _flush(_files_of_import)  # Or each fork would write it again.
    gc.freeze()


def leave(of_startup: list[psutil.Process]) -> NoReturn:
    """The coordinator kills the subprocesses that have not ended in time."""
    try:
        members = session_members()
        family.send(left := unexplained(members, of_startup), signal.SIGTERM)
        for helper in list(helpers):
            helper.kill()  # An exit handler would wait for it.
        atexit._run_exitfuncs()
        family.send(set(members) - set(left), signal.SIGTERM)
        _flush(_files_of_import + _files())
        flush_streams()
    finally:
        os._exit(0)
