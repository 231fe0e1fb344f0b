"""Finding a job's row, or saying why there is none."""

from cronkit.definitions.definition import check_name, suggest
from cronkit.errors import NoStore, NotFound
from cronkit.storage.access import scan_all
from cronkit.storage.layout import JOB, JOBS
from cronkit.storage.runners import declared_jobs, live_runners
from cronkit.stores import Row, Stamp, Store


def require_data(store: Store, stamp: Stamp) -> None:
    if not stamp.created:
        raise NoStore(
            f"There is no cronkit store at {store.name}, or nothing in this namespace yet. "
            "Start a runner, or point to its store with --url (or CRONKIT_URL) and --namespace."
        )


def read_job(store: Store, name: str) -> tuple[int, Row]:
    """The store's time, and the job's row."""
    check_name(name)
    stamp, (row,) = store.read([JOB + name])
    require_data(store, stamp)
    if row is None:
        names = [row.key.removeprefix(JOB) for row in scan_all(store, JOBS)]
        hint = suggest(name, names) or " `cronkit status` lists the jobs that runners have declared."
        raise NotFound(f"There is no job named {name!r}.{hint}")
    return int(stamp.now), row


def has_runner(store: Store, name: str, now: int) -> bool:
    return name in declared_jobs(store, live_runners(store, now))
