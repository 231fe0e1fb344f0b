"""What is stored about a runner, when it counts as live, and how replicas divide the work."""

from typing import NamedTuple
from zlib import crc32

from msgspec import Struct

from cronkit.durations import SECOND

RUNNER_TIMEOUT = 10 * SECOND
"""A runner that has sent no heartbeat for this long is no longer live."""


class Conflict(Struct, frozen=True, array_like=True):
    """Jobs and handlers that a runner leaves to another app, which had their names first."""

    app: str
    version: str
    names: tuple[str, ...]
    is_clash: bool
    """Otherwise it may yet turn out to be an earlier deploy."""


class Runner(Struct, array_like=True):
    id: str
    host: str
    pid: int
    app: str
    started: int
    seen: int
    jobs_digest: str
    """Equal for runners that declare the same jobs. The names are in a row of their own, which seldom changes."""
    handlers: list[str]
    draining: bool = False
    format: int = 0
    """The stored format that it writes, if it says."""
    once: bool = False
    version: str = ""
    conflicts: tuple[Conflict, ...] = ()
    has_exited: bool = False

    def is_live(self, now: float) -> bool:
        return not self.has_exited and now - self.seen < RUNNER_TIMEOUT

    @property
    def start_order(self) -> tuple[int, str]:
        return self.started, self.id


class Share(NamedTuple):
    """The keys that a replica tries first, so that replicas split a burst. Nothing but speed depends on it."""

    rank: int = 0
    replicas: int = 1

    def has(self, key: str) -> bool:
        return self.replicas == 1 or crc32(key.encode()) % self.replicas == self.rank


def share_of(me: Runner, others: list[Runner]) -> Share:
    """`others` are the other live runners. Those with the same jobs and handlers are replicas."""
    if me.draining:
        return Share()
    same = [
        one.id
        for one in others
        if (one.jobs_digest, one.handlers) == (me.jobs_digest, me.handlers) and not one.draining
    ]
    return Share(sum(other < me.id for other in same), len(same) + 1)
