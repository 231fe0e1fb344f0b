"""Counting each handler's tasks from the index."""

from collections import defaultdict
from typing import Any

from cronkit.policy.status import HandlerTally
from cronkit.storage.layout import DONE, OPEN, TROUBLE, split_status_label
from cronkit.stores import Store


def tally_handlers(store: Store, now: int) -> dict[str, HandlerTally]:
    """For those with unfinished or failed tasks, by name."""
    found: dict[str, dict[str, Any]] = defaultdict(dict)
    for prefix in (OPEN, TROUBLE, f"{DONE}failed:"):
        for label, tally in store.tally(prefix).items():
            kind, name = split_status_label(label)
            found[name][kind] = tally.count
            if kind == "pending":
                found[name]["next_due"] = tally.first or now  # A task that is wanted at once is filed at zero.
            elif kind == "running":
                found[name]["first_lease_end"] = tally.first
            elif kind == "failed":
                for row in store.scan(label, limit=1, reverse=True).rows:
                    found[name]["last_failed"] = dict(row.labels).get(label)
    return {name: HandlerTally(**found[name]) for name in sorted(found)}
