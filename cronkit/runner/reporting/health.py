"""Whether a runner on this host is turning its loop. It goes through a file, so the store plays no part."""

import logging
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from cronkit.durations import SECOND
from cronkit.storage.layout import digest
from cronkit.uptime import uptime

log = logging.getLogger("cronkit")

HEALTHY_FOR = 15 * SECOND


def _prefix(store_name: str, namespace: str) -> str:
    return f"cronkit-{digest(store_name, namespace)}-"


class HealthFile:
    """Holds the uptime at the runner's last heartbeat, which no change of the wall clock disturbs."""

    def __init__(self, store_name: str, namespace: str) -> None:
        self._prefix = _prefix(store_name, namespace)
        self._file: tuple[int, str] | None = None
        self._warned = False

    def touch(self) -> None:
        try:
            if self._file and os.fstat(self._file[0]).st_nlink == 0:
                self.remove()  # Something cleaned the temporary folder.
            if self._file is None:
                self._remove_orphans()
                self._file = tempfile.mkstemp(prefix=f"{self._prefix}{os.getpid()}-")
            os.pwrite(self._file[0], b"%020d" % uptime(), 0)
        except OSError as error:
            if not self._warned:
                log.warning("`cronkit health` will fail, as it needs a writable temporary folder: %s", error)
            self._warned = True

    def remove(self) -> None:
        if self._file:
            (descriptor, path), self._file = self._file, None
            os.close(descriptor)
            Path(path).unlink(missing_ok=True)

    def _remove_orphans(self) -> None:
        """Runners that were killed leave their files behind."""
        for path in Path(tempfile.gettempdir()).glob(f"{self._prefix}*"):
            with suppress(OSError, ValueError):
                if not _exists(path):
                    path.unlink()


def is_healthy(store_name: str, namespace: str) -> bool:
    for path in Path(tempfile.gettempdir()).glob(f"{_prefix(store_name, namespace)}*"):
        with suppress(OSError, ValueError):
            touched = int(path.read_bytes())
            if 0 <= uptime() - touched < HEALTHY_FOR and _exists(path):
                return True
    return False


def _exists(path: Path) -> bool:
    """Whether the process that wrote the file does."""
    try:
        os.kill(int(path.name.split("-")[2]), 0)
    except ProcessLookupError:
        return False
    return True
