"""Who is running, and which jobs each declares."""

from collections.abc import Iterable

from msgspec import Struct

from cronkit.durations import SECOND
from cronkit.ledger.access import read_all, scan_all
from cronkit.ledger.layout import RUNNERS
from cronkit.ledger.rows import load_as
from cronkit.stores import Store

SILENCE = 10 * SECOND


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

    def is_live(self, now: float) -> bool:
        return now - self.seen < SILENCE


def runner_key(runner_id: str) -> str:
    return "runner:" + runner_id


def declared_key(runner_id: str) -> str:
    return "declared:" + runner_id


def read_runners(store: Store) -> list[Runner]:
    """Every runner that has not signed off, live or not, in the order that they started."""
    runners = (load_as(Runner, row.body) for row in scan_all(store, RUNNERS))
    return sorted(filter(None, runners), key=lambda runner: (runner.started, runner.id))


def declared_jobs(store: Store, runners: Iterable[Runner]) -> set[str]:
    """The names of the jobs that any of these runners declares."""
    keys = {runner.jobs_digest: declared_key(runner.id) for runner in runners}.values()
    return {name for row in read_all(store, keys) if row for name in load_as(list[str], row.body) or ()}
