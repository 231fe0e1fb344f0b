"""`cronkit run --reload`: a parent that restarts the runner when the code changes. The store prevents replays."""

import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from importlib.util import cache_from_source
from pathlib import Path

import watchfiles

from cronkit.errors import UsageError
from cronkit.launch.options import RunOptions

log = logging.getLogger("cronkit")

_POLL_MS = 200


class Reloader:
    def __init__(self, options: RunOptions) -> None:
        if options.once:
            raise UsageError("--reload keeps running and --once exits: give one of them")
        self._options = options._replace(reload=False)
        self._runner: subprocess.Popen[bytes] | None = None
        self._stopping = threading.Event()

    def run(self) -> int:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._on_signal)
        changes = self._changes()
        next(changes, None)  # The watch begins here, so no edit slips in before it.
        while not self._stopping.is_set():
            with self._start() as runner:
                if changed := self._next_change(changes, runner):
                    log.info("%s changed. Restarting.", ", ".join(map(os.path.relpath, changed[:3])))
                    runner.terminate()
                runner.wait()
        return 0

    def _start(self) -> subprocess.Popen[bytes]:
        # In a session of its own, it gets Ctrl-C once, from here.
        command = [sys.executable, "-P", "-m", "cronkit.launch.reload_child"]
        self._runner = runner = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)
        assert runner.stdin
        runner.stdin.write(pickle.dumps(self._options))
        if self._stopping.is_set():
            runner.terminate()
        return runner

    def _next_change(self, changes: Iterator[list[str]], runner: subprocess.Popen[bytes]) -> list[str]:
        for changed in changes:
            if changed:
                return changed
            if runner.returncode is None and runner.poll() is not None and not self._stopping.is_set():
                log.warning("The runner has exited. It starts again when a file changes.")
        return []

    def _changes(self) -> Iterator[list[str]]:
        target = Path(self._options.target.partition(":")[0]).absolute()
        folders = {Path.cwd(), target.parent} if target.is_file() else {Path.cwd()}
        is_code = watchfiles.PythonFilter(extra_extensions=[target.name] if target.is_file() else [])
        for batch in watchfiles.watch(
            *folders, watch_filter=is_code, stop_event=self._stopping, rust_timeout=_POLL_MS, yield_on_timeout=True
        ):
            paths = sorted({path for _, path in batch})
            for path in paths:
                # Python judges bytecode by size and whole seconds, which a quick edit can leave the same.
                Path(cache_from_source(path)).unlink(missing_ok=True)
            yield paths

    def _on_signal(self, *_: object) -> None:
        self._stopping.set()
        if self._runner:
            self._runner.terminate()
