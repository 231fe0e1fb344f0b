"""What `cronkit run` is asked to do."""

from typing import NamedTuple


class RunOptions(NamedTuple):
    target: str
    url: str | None = None
    namespace: str | None = None
    processes: int = 1
    memory: int | None = None
    """In bytes."""
    fork: bool = True
    concurrency: int = 1000
    grace: int = 20_000
    """In milliseconds."""
    once: bool = False
    reload: bool = False
    only: tuple[str, ...] = ()
    log_format: str = "text"
    metrics_port: int | None = None
    metrics_host: str = "127.0.0.1"
    alert_url: str | None = None
