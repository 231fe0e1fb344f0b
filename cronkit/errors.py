"""Every exception that cronkit raises, or gives a meaning to."""

import sys


class CronkitError(Exception):
    """The base of every cronkit error."""


class UsageError(CronkitError, ValueError):
    """Bad input. The message names the value and the fix; the command line exits 2."""


class ScheduleError(UsageError):
    """A schedule or time zone that cannot be used."""


class NotFound(UsageError, LookupError):
    """No job or task has that name or id."""


class StoreUnavailable(CronkitError):
    """The store is unreachable, read-only or full. A write that raised this may still have been applied."""


class NoStore(StoreUnavailable):
    """Nothing has been stored at this address yet."""


class MigrationPending(StoreUnavailable):
    """The store has an earlier format, which cannot be changed yet."""


class StoreVersionError(CronkitError):
    """The store was written by a newer cronkit."""


class NoRetry(CronkitError):
    """Raise this from a job to fail the run without further attempts."""


class Aborted(CronkitError):
    """Raised by `AbortSignal.raise_if_aborted()`, and when a cancelled attempt adds a task."""


class DamagedRecord(CronkitError):
    """A stored record cannot be read. It is kept as it is."""


def refuse_windows() -> None:
    """Called before anything is imported that would fail there less clearly."""
    if sys.platform == "win32":
        raise UsageError(
            "On Windows, jobs can be declared, but nothing can run them or use a store, "
            "as that needs process groups and fork handlers: use WSL or a Linux container"
        )
