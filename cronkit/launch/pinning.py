"""One version of the code for a runner's whole life.

The app's own files are read once, and every later import is served from that copy. Libraries are too large for
that, so they are only checked.
"""

import os
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import machinery
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader
from importlib.util import find_spec, spec_from_file_location
from itertools import islice
from pathlib import Path
from typing import Any

from cronkit.launch.target import import_root, split_target

Sources = dict[str, tuple[float, bytes]]

_MOST_BYTES = 32 * 1024 * 1024
_MOST_ENTRIES = 50_000
_MOST_BARE_LEVELS = 3
_LOADERS = [
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (SourceFileLoader, machinery.SOURCE_SUFFIXES),
    (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
]


def read_sources(target: str) -> Sources:
    """The nearest files come first, in case there are too many."""
    sources: Sources = {}
    # Each folder comes with how many levels without Python files may follow: a namespace package has none itself.
    folders = deque((root, 1 if root == "/" else _MOST_BARE_LEVELS) for root in _folders(target))
    seen, size, entries = set(), 0, 0
    while folders and entries < _MOST_ENTRIES:
        folder, levels = folders.popleft()
        if folder in seen:
            continue
        seen.add(folder)
        with suppress(OSError), os.scandir(folder) as listing:
            entries += len(found := list(islice(listing, _MOST_ENTRIES // 10)))
            files = [entry for entry in found if entry.name.endswith(".py") and entry.path.isprintable()]
            for entry in files:
                with suppress(OSError):
                    if entry.is_file() and size + (status := entry.stat()).st_size <= _MOST_BYTES:
                        sources[entry.path] = status.st_mtime, Path(entry).read_bytes()
                        size += status.st_size
            if levels := (_MOST_BARE_LEVELS if files and folder != "/" else levels):
                folders.extend((entry.path, levels - 1) for entry in found if _may_be_package(entry))
    return sources


def _may_be_package(entry: os.DirEntry[str]) -> bool:
    return entry.name.isidentifier() and entry.name not in ("__pycache__", "node_modules") and entry.is_dir()


def _folders(target: str) -> Iterator[str]:
    source = split_target(target)[0]
    if source.endswith(".py"):
        yield str(import_root(Path(os.path.abspath(source)))[0])
    elif not source.endswith(".toml"):
        with suppress(ImportError, ValueError):  # The app may be installed, among the libraries.
            spec = find_spec(source.partition(".")[0])
            yield from (spec and spec.submodule_search_locations) or ()
    yield os.getcwd()
    installed = tuple(os.path.join(prefix, "") for prefix in (sys.prefix, sys.base_prefix))
    for path in map(os.path.abspath, sys.path):
        if not path.startswith(installed) and not path.endswith("-packages"):
            yield path


def pin(sources: Sources) -> None:
    """Import these files as they were, even if they have changed or gone."""

    class PinnedLoader(SourceFileLoader):
        def get_data(self, path: str) -> bytes:
            return sources[path][1] if path in sources else super().get_data(path)

        def path_stats(self, path: str) -> Mapping[str, Any]:
            return {"mtime": sources[path][0], "size": len(sources[path][1])}

    class PinnedFinder(FileFinder):
        def find_spec(self, fullname: str, target: Any = None) -> ModuleSpec | None:
            spec, stem = super().find_spec(fullname, target), os.path.join(self.path, fullname.rpartition(".")[2])
            if spec and spec.origin and not spec.origin.endswith((".py", ".pyc")):
                return spec  # A compiled module goes before its source.
            for path in (os.path.join(stem, "__init__.py"), f"{stem}.py"):
                if path in sources:
                    return spec_from_file_location(fullname, path, loader=PinnedLoader(fullname, path))
            if spec is None and stem in folders:  # A namespace package that has gone.
                spec = ModuleSpec(fullname, None, is_package=True)
                spec.submodule_search_locations = [stem]
            return spec

    def find_folder(path: str) -> FileFinder:
        if (folder := os.path.abspath(path)) not in folders:
            raise ImportError
        return PinnedFinder(folder, *_LOADERS)

    folders = {os.path.dirname(path) for path in sources}
    folders |= {str(parent) for folder in folders for parent in Path(folder).parents}
    sys.path_hooks.insert(0, find_folder)
    for path in [path for path in sys.path_importer_cache if os.path.abspath(path) in folders]:
        del sys.path_importer_cache[path]


def library_sizes(sources: Sources, began: float) -> dict[str, int]:
    """Of the files that have been imported from disk. Unlike their times, a reinstall leaves these as they were.

    Files that were written after the import `began` are left out, as it may generate them anew each time.
    """
    paths = (_file_of(module) for module in list(sys.modules.values()))
    found = {path: _status(path) for path in paths if path and path not in sources}
    return {path: status.st_size for path, status in found.items() if status and status.st_mtime < began}


def changed_library(sizes: dict[str, int]) -> str | None:
    return next((path for path, size in sizes.items() if not (now := _status(path)) or now.st_size != size), None)


def _file_of(module: object) -> str | None:
    """Without touching the module's attributes, which would load a lazy one."""
    with suppress(AttributeError):
        path = object.__getattribute__(module, "__dict__").get("__file__")
        if isinstance(path, str) and path.isprintable():
            return path
    return None


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except OSError:
        return None
