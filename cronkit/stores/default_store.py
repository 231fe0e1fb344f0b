"""The SQLite file that is used when no URL is given: one for each project, and none where it would not last."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from cronkit.errors import UsageError
from cronkit.projects import is_library, is_project, project_root, upwards
from cronkit.stores.hosting import why_it_would_not_last

_FILE = Path(".cronkit", "cronkit.db")
_LEVELS_SEARCHED = 3
_MOST_FOLDERS = 2000


def default_url(code: str | None, *, for_runner: bool) -> str:
    """`code` is a folder of the app's, if that is known."""
    path = _choose(Path.cwd(), Path(code).resolve() if code and not is_library(Path(code)) else None) / _FILE
    if reason := why_it_would_not_last(path):
        raise UsageError(
            f"No store is set, and {reason}. Set CRONKIT_URL to a shared store such as redis://HOST:6379, or, for a "
            "single replica, to a file on a disk that lasts, such as sqlite:////data/cronkit.db."
        )
    nearest = next(one for one in (path, *path.parents) if os.path.exists(one))
    if for_runner and not all(os.access(one, os.W_OK) for one in {nearest, path.parent} if os.path.exists(one)):
        raise UsageError(
            f"No store is set, and the default one, {path}, cannot be written. Set CRONKIT_URL to a shared store such "
            "as redis://HOST:6379, or to a file in a writable folder, such as sqlite:////var/lib/jobs/cronkit.db."
        )
    return _url(path)


def _url(path: Path) -> str:
    return "sqlite:///" + quote(os.fsencode(path))


def _choose(here: Path, code: Path | None) -> Path:
    """The folder. One that has a store already goes first."""
    starts = [here, code] if code else [here]
    outer = project_root(here) or here
    inner = (project_root(code) or _import_root(code)) if code else outer
    found = {folder for start in starts if (folder := _nearest_store(start))}
    if not found or (code and not _nearest_store(code)):
        found |= set(_stores_below(inner, in_other_projects=code is None))
    if len(files := {(folder / _FILE).resolve() for folder in found}) > 1:
        raise UsageError(
            f"No store is set, and this project has several: {', '.join(map(str, sorted(files)))}. Runners on "
            f"different ones each run every job. Remove those that are not needed, or set CRONKIT_URL to "
            "sqlite:/// and the path of one."
        )
    is_related = here.is_relative_to(inner) or (is_project(inner) and inner.is_relative_to(outer))
    return min(found) if found else inner if is_related else outer


def _import_root(folder: Path) -> Path:
    return next((one for one in upwards(folder) if not (one / "__init__.py").exists()), folder)


def _nearest_store(start: Path) -> Path | None:
    for folder in upwards(start):
        if os.path.exists(folder / _FILE):
            return folder
        if os.path.exists(folder / ".git"):
            break
    return None


def _stores_below(root: Path, *, in_other_projects: bool) -> Iterator[Path]:
    level = [root] if is_project(root) else []
    for _ in range(_LEVELS_SEARCHED):
        level = [child for folder in level for child in _subfolders(folder)][:_MOST_FOLDERS]
        level = [folder for folder in level if in_other_projects or not is_project(folder)]
        yield from (folder for folder in level if os.path.exists(folder / _FILE))


def _subfolders(folder: Path) -> Iterator[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if not entry.name.startswith((".", "node_modules", "__")) and entry.is_dir(follow_symlinks=False):
                yield Path(entry)
