"""The present moment, as a caller that is not a runner sees it."""

from cronkit.ledger.roster import Runner, read_runners
from cronkit.stores import Store


def store_time(store: Store) -> int:
    return int(store.read([])[0].now)


def live_runners(store: Store, now: int) -> list[Runner]:
    return [runner for runner in read_runners(store) if runner.is_live(now)]


def handlers_of(runners: list[Runner]) -> set[str]:
    return {name for runner in runners for name in runner.handlers}
