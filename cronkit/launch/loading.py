"""Importing the app in a worker process, as its runner says."""

import logging
import os
import pickle
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from cronkit.application import App
from cronkit.client.tasks import startup
from cronkit.errors import UsageError
from cronkit.launch.log_format import show_job_logs
from cronkit.launch.pinning import changed_library, library_sizes, pin
from cronkit.launch.target import app_name, importing, load_app, set_up_django
from cronkit.stores.urls import absolute_url
from cronkit.text import printable
from cronkit.worker.protocol import FromWorker, LoadCode, LoadTarget, Manifest, Undeclared, Warn, spec_of


def load_target(load: LoadTarget, send: Callable[[list[FromWorker]], None]) -> App:
    if load.first and (path := changed_library(load.first.libraries)):
        raise UsageError(f"No more workers can start, as {path} has changed since this runner did. Restart it.")
    startup.begin(load.token)
    handler = show_job_logs(as_json=load.logs_json)
    pin(load.sources)
    target = os.fsdecode(load.target)
    sys.argv, folder, began = [target], os.getcwd(), time.time()
    warnings: list[str] = []
    app = load_app(target, warnings.append)
    app.configure(load.url, load.namespace)
    url, namespace = app._settings.address(for_runner=True)
    app.configure(url := absolute_url(url, folder), namespace)  # This also closes what the import used of the store.
    if load.logs_json and not logging.root.handlers:
        # Or the first `logging.warning(...)` would set up a handler that writes plain text.
        logging.root.addHandler(handler)
        logging.captureWarnings(True)
    registry = app.registry
    if load.first is None:
        if not registry:
            app.check()  # Raises, with the fix.
        specs, libraries = [spec_of(one) for one in registry.definitions()], library_sizes(load.sources, began)
        send(
            [
                Manifest(
                    printable(app_name(target)),
                    os.fsencode(registry.folder or ""),
                    url,
                    namespace,
                    specs,
                    list(registry.hooks),
                    libraries,
                )
            ]
        )
        send([Warn(printable(warning)) for warning in warnings])
    elif lost := [s.name for s in load.first.specs if s.name not in (registry.jobs if s.plan else registry.handlers)]:
        send([Undeclared(lost)])
    return app


class _ScriptStartsItsRunner(BaseException):
    """The host's script has declared its jobs, and the rest of it is the host's business."""


def load_code(load: LoadCode) -> App:
    startup.begin(f"host {os.uname().nodename} {os.getppid()}")
    show_job_logs(as_json=False)
    if load.script:
        script = sys.modules["__mp_main__"] = ModuleType("__mp_main__")
        script.__file__, script.__package__ = load.script, load.package
        with suppress(_ScriptStartsItsRunner), importing(load.script, _leave_script):
            exec(compile(Path(load.script).read_bytes(), load.script, "exec"), vars(script))
        sys.modules["__main__"] = script
    with importing("The isolated job"):
        set_up_django()
        definitions, arounds = pickle.loads(load.code)
    app = App(load.url, load.namespace)
    for is_handler, definition in definitions:
        (app.registry.handlers if is_handler else app.registry.jobs)[definition.name] = definition
    for around in arounds:
        app.around(around)
    return app


def _leave_script() -> None:
    raise _ScriptStartsItsRunner
