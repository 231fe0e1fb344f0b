"""The project that a folder belongs to."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_MARKERS = ("pyproject.toml", "setup.py", "manage.py", ".git")


def upwards(folder: Path) -> Iterator[Path]:
    """It and its parents, short of those that hold many projects: a home, the root, or one that anyone may write to."""
    yield folder
    for parent in folder.parents:
        with suppress(OSError):
            if parent in (Path(os.path.expanduser("~")), parent.parent) or parent.stat().st_mode & stat.S_ISVTX:
                return
        yield parent


def is_project(folder: Path) -> bool:
    return any(os.path.exists(folder / marker) for marker in _MARKERS)


def project_root(folder: Path) -> Path | None:
    return next(filter(is_project, upwards(folder)), None)


def is_library(path: Path) -> bool:
    return any(part in ("site-packages", "dist-packages") for part in path.parts)


@cache
def project_name(root: Path) -> str | None:
    import logging
    import tomllib

    try:
        settings = tomllib.loads((root / "pyproject.toml").read_text("utf-8-sig"))
        name = settings.get("project", {}).get("name") or settings["tool"]["poetry"]["name"]
        return re.sub(r"[-_.]+", "-", name).lower()
    except (FileNotFoundError, KeyError):
        return None
    except (OSError, ValueError, TypeError, AttributeError) as error:
        message = "%s cannot be read, so the project's name will not tell this app from another: %s"
        logging.getLogger("cronkit").warning(message, root / "pyproject.toml", error)
        return None
