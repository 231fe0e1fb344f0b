"""Who is running, and which jobs each declares."""

from collections.abc import Iterable

from cronkit.policy.runners import Runner
from cronkit.storage.access import read_all, scan_all
from cronkit.storage.layout import RUNNERS
from cronkit.storage.rows import load_as
from cronkit.stores import Store


def runner_key(runner_id: str) -> str:
    return "runner:" + runner_id


def declared_key(runner_id: str) -> str:
    return "declared:" + runner_id


def read_runners(store: Store) -> list[Runner]:
    """Every runner that has not removed its entry, live or not, in the order that they started."""
    runners = (load_as(Runner, row.body) for row in scan_all(store, RUNNERS))
    return sorted(filter(None, runners), key=lambda runner: runner.start_order)


def live_runners(store: Store, now: int) -> list[Runner]:
    return [runner for runner in read_runners(store) if runner.is_live(now)]


def handlers_of(runners: list[Runner]) -> set[str]:
    return {name for runner in runners for name in runner.handlers}


def declared_jobs(store: Store, runners: Iterable[Runner]) -> set[str]:
    """The names of the jobs that any of these runners declares."""
    keys = {runner.jobs_digest: declared_key(runner.id) for runner in runners}.values()
    return {name for row in read_all(store, keys) if row for name in load_as(list[str], row.body) or ()}
