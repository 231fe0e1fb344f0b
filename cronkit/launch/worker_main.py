"""Where a worker process begins. Its arguments are `FD [TARGET]`; with no target, its runner sends the code."""

import asyncio
import gc
import io
import logging
import os
import pickle
import signal
import socket
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec

from cronkit.application import App
from cronkit.client.tasks import startup
from cronkit.errors import UsageError
from cronkit.launch.log_format import LOG_FORMAT, show_job_logs
from cronkit.launch.options import FIRST_WORKER, FORCED_NAMESPACE, FORCED_URL, LAUNCH_TOKEN
from cronkit.launch.target import app_name, importing, load_app, set_up_django
from cronkit.worker import tracking
from cronkit.worker.channel import frame, frames
from cronkit.worker.executor import Executor
from cronkit.worker.protocol import FromWorker, LoadCode, LoadFailed, Manifest, ToWorker, Warn, spec_of

_SHUTDOWN_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_decode = msgspec.msgpack.Decoder(list[ToWorker]).decode


def main(descriptor: int, target: str | None) -> int:
    connection = socket.socket(fileno=descriptor)
    _prepare_process(connection)
    startup.begin(os.environ.pop(LAUNCH_TOKEN, f"host {socket.gethostname()} {os.getppid()}"))
    batches = map(_decode, frames(connection))

    def send(messages: Sequence[FromWorker]) -> None:
        with suppress(OSError):
            connection.sendall(frame(messages))

    as_json = os.environ.pop(LOG_FORMAT, None) == "json"
    handler = show_job_logs(as_json=as_json)
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    try:
        app = _load(target, send) if target else _load_sent_code(next(batches)[0])
    except UsageError as error:
        send([LoadFailed(str(error))])
        os._exit(2)  # A thread that the import started would keep the process from being replaced.
    app.registry.seal()
    if as_json and not logging.root.handlers:
        # Or the first `logging.warning(...)` would set up a handler that writes plain text.
        logging.root.addHandler(handler)
        logging.captureWarnings(True)
    gc.freeze()  # A full collection over a large app would hold up a burst.

    def add_task(run_id: str, calls: Counter[str], name: Any, options: dict[str, Any]) -> str:
        return app.tasks.add_within_run(run_id, calls, name, options)

    executor = Executor(app.registry, app.address()[1], add_task, loop, send, closed=lambda: None)
    threading.Thread(target=_receive, args=[batches, executor], name="cronkit-receive", daemon=True).start()
    executor.run_loop()
    return 0


def _prepare_process(connection: socket.socket) -> None:
    connection.set_inheritable(False)
    # The coordinator decides when to stop. Unlike SIG_IGN, a handler is not passed on to the programs that jobs run.
    for number in _SHUTDOWN_SIGNALS:
        signal.signal(number, lambda *_: None)

    def in_forked_child() -> None:
        for number in _SHUTDOWN_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        unblock()

    # Held back during a fork, or the handler would swallow a `terminate()` that comes at once.
    block = partial(signal.pthread_sigmask, signal.SIG_BLOCK, _SHUTDOWN_SIGNALS)
    unblock = partial(signal.pthread_sigmask, signal.SIG_UNBLOCK, _SHUTDOWN_SIGNALS)
    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=in_forked_child)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    tracking.install()  # Before the app can take its own references to what is wrapped.


def _load(target: str, send: Callable[[list[FromWorker]], None]) -> App:
    is_first = os.environ.pop(FIRST_WORKER, None)
    forced = os.environ.pop(FORCED_URL, None), os.environ.pop(FORCED_NAMESPACE, None)
    sys.argv = [target]
    warnings: list[str] = []
    app = load_app(target, warnings.append)
    app.configure(*forced)
    if is_first:
        if not app.registry:
            app.check()  # Raises, with the fix.
        specs = [spec_of(one) for one in app.registry.definitions()]
        send([Manifest(app_name(target), *app.address(), specs, list(app.registry.hooks)), *map(Warn, warnings)])
    return app


class _ScriptStartsItsRunner(BaseException):
    """The host's script has declared its jobs, and the rest of it is the host's business."""


def _load_sent_code(message: ToWorker) -> App:
    assert isinstance(message, LoadCode)
    if message.script:
        script = sys.modules["__mp_main__"] = ModuleType("__mp_main__")
        script.__file__, script.__package__ = message.script, message.package
        with suppress(_ScriptStartsItsRunner), importing(message.script, _leave_script):
            exec(compile(Path(message.script).read_bytes(), message.script, "exec"), vars(script))
        sys.modules["__main__"] = script
    with importing("The isolated job"):
        set_up_django()
        definitions, arounds = pickle.loads(message.code)
    app = App(message.url, message.namespace)
    for is_handler, definition in definitions:
        (app.registry.handlers if is_handler else app.registry.jobs)[definition.name] = definition
    for around in arounds:
        app.around(around)
    return app


def _leave_script() -> None:
    raise _ScriptStartsItsRunner


def _receive(batches: Iterator[list[ToWorker]], executor: Executor) -> None:
    try:
        for batch in batches:
            startup.end()
            executor.receive(batch)
    except Exception:
        logging.getLogger("cronkit").exception("A worker can no longer follow its coordinator, and is stopping.")
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else None))
