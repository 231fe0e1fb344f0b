"""What `cronkit run` is asked to do, and what it passes on to its workers."""

from typing import NamedTuple


class RunOptions(NamedTuple):
    target: str
    url: str | None = None
    namespace: str | None = None
    processes: int = 1
    concurrency: int = 1000
    grace: int = 20_000
    """In milliseconds."""
    once: bool = False
    reload: bool = False
    only: tuple[str, ...] = ()
    log_format: str = "text"
    metrics_port: int | None = None
    metrics_host: str = "127.0.0.1"


# What a worker is told through its environment, where other users of the machine cannot read a password.
FIRST_WORKER = "CRONKIT_WORKER_IS_FIRST"
LAUNCH_TOKEN = "CRONKIT_WORKER_LAUNCH"
FORCED_URL = "CRONKIT_WORKER_URL"
FORCED_NAMESPACE = "CRONKIT_WORKER_NAMESPACE"
