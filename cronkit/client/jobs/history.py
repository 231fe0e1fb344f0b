"""Reading one job's history."""

import logging

from cronkit.client.checks import check_count
from cronkit.client.jobs.lookup import read_job
from cronkit.client.jobs.status import LARGEST_PAGE
from cronkit.client.results import Attempt
from cronkit.storage.history import read_histories
from cronkit.storage.rows import load
from cronkit.stores import Store


def read_history(store: Store, job: str, limit: int | None) -> list[Attempt]:
    if limit is not None:
        check_count(limit, "limit", LARGEST_PAGE)
    (entries,) = read_histories(store, [load(read_job(store, job)[1]).record], limit or LARGEST_PAGE)
    if None in entries:
        logging.getLogger("cronkit").warning("Part of the history of %r cannot be read, and is left out.", job)
    return [Attempt.of(entry) for entry in entries if entry]
