"""The Python that starts a runner's processes."""

import sys
from pathlib import Path

from cronkit.errors import UsageError


def python() -> str:
    """Under uWSGI and other programs that embed Python, `sys.executable` is that program."""
    if Path(sys.executable or "").name.lower().startswith(("python", "pypy")):
        return sys.executable
    name = "python{}.{}".format(*sys.version_info)
    for prefix in (sys.exec_prefix, sys.base_exec_prefix):
        if (path := Path(prefix, "bin", name)).is_file():
            return str(path)
    raise UsageError(
        f"{sys.executable} is not Python, and there is no {path}: set sys.executable to the path of {name}"
    )
