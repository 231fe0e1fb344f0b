import gc
import threading

import psutil

from cronkit import NoStore, NotFound
from tests.support import wait_until


def history(app, name):
    """Oldest first, and empty until the job is stored."""
    try:
        return [entry for entry in reversed(app.history(name)) if entry.attempt]
    except (NoStore, NotFound):
        return []


def wait_for_attempts(app, name, count=1):
    wait_until(lambda: len(history(app, name)) >= count, 30)
    return history(app, name)


class Resources:
    """This process's threads and descriptors, to compare with later."""

    def __init__(self):
        gc.collect()
        self._threads, self._descriptors = set(threading.enumerate()), psutil.Process().num_fds()

    def wait_until_level(self, spare_descriptors=0):
        wait_until(lambda: not set(threading.enumerate()) - self._threads, 20)
        assert psutil.Process().num_fds() <= self._descriptors + spare_descriptors
