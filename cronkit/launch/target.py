"""From a target on the command line to an app."""

import importlib
import logging
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from cronkit.application import App, default_app, start_replaced_by
from cronkit.errors import UsageError

log = logging.getLogger("cronkit")

_FORMS = "Give module:app, module, file.py or file.toml."
_MACHINERY = (str(Path(__file__).parent), str(Path(importlib.__file__).parent), "<frozen importlib")


class ImportFailed(UsageError):
    """The user's module raised. The text is its traceback."""


def load_app(target: str, warn: Callable[[str], object] = log.warning) -> App:
    if target.lower().endswith(".toml"):
        from cronkit.sources.ponos import load_file

        return load_file(Path(target))
    source, attribute = split_target(target)
    if "" not in sys.path and os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    with importing(source):
        set_up_django()
        module = _import_file(Path(source)) if source.endswith(".py") else _import_module(source)
    app = getattr(module, attribute, None)
    if not isinstance(app, App):
        if attribute != "app":
            found = "does not exist" if app is None else f"is a {type(app).__name__}, not a cronkit.App"
            raise UsageError(
                f"{target} {found}.{_other_apps(module, source, None) or f' For @cron jobs, use {source}.'}"
            )
        app = default_app
    if others := _other_apps(module, source, app):
        if not app.registry:
            raise UsageError(f"{target} has no jobs.{others}")
        warn(f"Some jobs will not run, because they are not on {target}.{others}")
    for warning in app.registry.warnings():
        warn(warning)
    if os.environ.get("DJANGO_SETTINGS_MODULE"):
        from cronkit.contrib.django import manage_connections

        manage_connections(app)
    return app


def set_up_django() -> None:
    if os.environ.get("DJANGO_SETTINGS_MODULE"):
        from cronkit.contrib.django import set_up

        set_up()


def split_target(target: str) -> tuple[str, str]:
    source, colon, attribute = target.strip().partition(":")
    return source, attribute if colon else "app"


def app_name(target: str) -> str:
    """The same for `jobs`, `jobs:app` and `jobs.py`."""
    source, attribute = split_target(target)
    name = Path(source).stem if source.endswith((".py", ".toml")) else source
    return name if attribute == "app" else f"{name}:{attribute}"


@contextmanager
def importing(source: str, instead_of_start: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Run the user's top-level code, which starts no runner of its own and whose errors show only its frames."""
    try:
        with start_replaced_by(instead_of_start):
            yield
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_MACHINERY)]
        raise ImportFailed(f"{source} could not be imported:\n{''.join(report.format()).rstrip()}") from None


def _import_module(name: str) -> ModuleType:
    if not all(part.replace("-", "_").isidentifier() for part in name.split(".")):
        raise UsageError(f"{name!r} is not the name of a module. {_FORMS}")
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name and f"{name}.".startswith(f"{error.name}."):
            raise UsageError(
                f"There is no module {name!r} in {os.getcwd()} or among the installed packages. {_FORMS}"
            ) from None
        raise


def import_root(path: Path) -> tuple[Path, list[str]]:
    """The folder that a file is imported from, and the parts of its module's name."""
    folder, parts = path.parent, [] if path.stem == "__init__" else [path.stem]
    while (folder / "__init__.py").is_file():
        folder, parts = folder.parent, [folder.name, *parts]
    return folder, parts


def _import_file(path: Path) -> ModuleType:
    """By its name, so that the app's other modules get this same module when they import it."""
    if not path.is_file():
        raise UsageError(f"There is no file {str(path)!r} in {os.getcwd()}. {_FORMS}")
    path = Path(os.path.abspath(path))
    folder, parts = import_root(path)
    if any("." in part for part in parts):
        raise UsageError(f"{path.name} cannot be imported, because its name has a dot before .py: rename it")
    sys.path.insert(0, str(folder))
    module = importlib.import_module(".".join(parts))
    if not path.samefile(getattr(module, "__file__", None) or os.devnull):
        raise UsageError(f"{path.name} has the name of the module {module.__name__!r}, which is in use: rename it")
    return module


def _other_apps(module: ModuleType, source: str, chosen: App | None) -> str:
    """A sentence for each other app that has jobs, with the fix."""
    sentences = []
    for other in App.instances:
        if other is chosen or not (definitions := other.registry.definitions()):
            continue
        what = f"{definitions[0].name!r} ({definitions[0].place})"
        what += f" and {len(definitions) - 1} more are" if len(definitions) > 1 else " is"
        names = [name for name, value in vars(module).items() if value is other]
        if other is default_app:
            sentences.append(f" {what} on the default app: to add a job to an App of your own, use its .cron.")
        else:
            fix = f"run {source}:{names[0]}" if names else "run that app by its module and name"
            sentences.append(f" {what} on another App: {fix}.")
    return "".join(sorted(sentences))
