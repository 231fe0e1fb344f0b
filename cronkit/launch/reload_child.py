"""The runner that `--reload` starts. Its options come on standard input, which closes when its parent is gone."""

import os
import pickle
import signal
import sys
import threading

from cronkit.errors import CronkitError
from cronkit.launch.serve import serve
from cronkit.text import printable


def _stop_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    options = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        sys.exit(serve(options))
    except CronkitError as error:
        sys.exit(printable(str(error), lines=True))
