"""A runner: the coordinator, which holds leases and runs no user code, and its workers, which do the reverse."""
