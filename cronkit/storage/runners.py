"""Who is running, and which jobs each declares."""

from collections.abc import Iterable

from cronkit.policy.runners import Runner
from cronkit.policy.status import Fleet, clashes_among, is_recent
from cronkit.storage.access import read_all, scan_all
from cronkit.storage.layout import RUNNERS
from cronkit.storage.rows import load_as
from cronkit.stores import Store


def runner_key(runner_id: str) -> str:
    return "runner:" + runner_id


def declared_key(runner_id: str) -> str:
    return "declared:" + runner_id


def read_runners(store: Store) -> list[Runner]:
    """Live or not, in the order that they started."""
    runners = (load_as(Runner, row.body) for row in scan_all(store, RUNNERS))
    return sorted(filter(None, runners), key=lambda runner: runner.start_order)


def live_runners(store: Store, now: int) -> list[Runner]:
    return [runner for runner in read_runners(store) if runner.is_live(now)]


def read_fleet(store: Store, now: int, *, with_jobs: bool = True) -> Fleet:
    runners = read_runners(store)
    live = [runner for runner in runners if runner.is_live(now)]
    found = _declared_by_digest(store, live if with_jobs else [])
    if with_jobs and any(runner.jobs_digest not in found for runner in live):
        runners = read_runners(store)  # One has just exited, and its names are now under another entry.
    jobs, handlers = set[str]().union(*found.values()), {name for runner in live for name in runner.handlers}
    recent = [runner for runner in runners if is_recent(runner, now)]
    others = declared_jobs(store, [runner for runner in recent if with_jobs and runner.jobs_digest not in found])
    names = jobs.union(others, *(runner.handlers for runner in recent))
    return Fleet(now, {runner.id: runner for runner in live}, jobs, handlers, names, clashes_among(runners, now))


def declared_jobs(store: Store, runners: Iterable[Runner]) -> set[str]:
    """The names of the jobs that any of these runners declares."""
    return set[str]().union(*_declared_by_digest(store, runners).values())


def _declared_by_digest(store: Store, runners: Iterable[Runner]) -> dict[str, list[str]]:
    """One runner's row does for all with its digest, but a runner that is starting or exiting has none."""
    found: dict[str, list[str]] = {}
    left = list(runners)
    while asked := {runner.jobs_digest: runner for runner in left}:
        rows = read_all(store, [declared_key(runner.id) for runner in asked.values()])
        found |= {digest: load_as(list[str], row.body) or [] for digest, row in zip(asked, rows, strict=True) if row}
        left = [
            runner for runner in left if runner.jobs_digest not in found and runner is not asked[runner.jobs_digest]
        ]
    return found
