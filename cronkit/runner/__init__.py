"""A runner: the coordinator, which holds leases and runs no user code, and its workers, which do the reverse."""

from cronkit.errors import refuse_windows

refuse_windows()
