"""Finding and counting tasks by status, handler and tags, through the smallest index that covers them."""

import heapq
import logging
from collections.abc import Iterable, Iterator
from typing import NamedTuple, get_args

from cronkit.errors import DamagedRecord
from cronkit.policy.records import Record, TaskEnd, TaskStatus
from cronkit.storage.access import scan_all
from cronkit.storage.layout import DONE, OPEN, split_status_label, status_label, tag_label
from cronkit.storage.rows import load
from cronkit.stores import BATCH, Place, Row, Store

STATUSES: tuple[TaskStatus, ...] = get_args(TaskStatus)
FINISHED: tuple[TaskStatus, ...] = get_args(TaskEnd)


class Filter(NamedTuple):
    statuses: tuple[TaskStatus, ...]
    """In the order that they are searched."""
    name: str | None
    tags: dict[str, list[str]]

    def matches(self, record: Record) -> bool:
        if record.task is None or record.task_status not in self.statuses or self.name not in (None, record.name):
            return False
        tags = record.task.tags or {}
        return all(value in tags.get(name, ()) for name, values in self.tags.items() for value in values)

    @property
    def tag_labels(self) -> list[str]:
        return [tag_label(name, value) for name, values in self.tags.items() for value in values]


class SearchCursor(NamedTuple):
    """Where a search found a task. It names the index, so that every page of one search uses the same."""

    source: str
    """A status, or a tag's label."""
    place: Place


def count_by_label(store: Store, statuses: Iterable[TaskStatus], name: str | None) -> dict[str, int]:
    """The status labels in use that these filters select, with their sizes."""
    wanted = set(statuses)
    counts = {}
    for prefix in {DONE if status in FINISHED else OPEN for status in wanted}:
        for label, tally in store.tally(prefix).items():
            status, handler = split_status_label(label)
            if status in wanted and name in (None, handler):
                counts[label] = tally.count
    return counts


def count_tasks(store: Store, wanted: Filter) -> int:
    labels = wanted.tag_labels
    if not labels:
        return sum(count_by_label(store, wanted.statuses, wanted.name).values())
    if len(labels) == 1 and wanted.name is None and wanted.statuses == STATUSES:
        return _size(store, labels[0])
    return sum(1 for _ in find_tasks(store, wanted))


def find_tasks(
    store: Store, wanted: Filter, start: SearchCursor | None = None, page_size: int = BATCH
) -> Iterator[tuple[SearchCursor, Record]]:
    """A damaged record is logged and passed over."""
    index = start.source if start else _smallest_index(store, wanted)
    place = start.place if start else None
    if index in wanted.statuses:
        rows = _by_status(store, wanted, wanted.statuses.index(index), place, page_size)
    else:
        rows = _placed(index, index, scan_all(store, index, place, page_size=page_size))
    for cursor, row in rows:
        try:
            record = load(row).record
        except DamagedRecord as error:
            logging.getLogger("cronkit").warning("%s", error)
            continue
        if wanted.matches(record):
            yield cursor, record


def _smallest_index(store: Store, wanted: Filter) -> str:
    if labels := wanted.tag_labels:
        size, label = min((_size(store, label), label) for label in labels)
        if size <= sum(count_by_label(store, wanted.statuses, wanted.name).values()):
            return label
    return wanted.statuses[0]


def _size(store: Store, label: str) -> int:
    tally = store.tally(label).get(label)
    return tally.count if tally else 0


def _by_status(
    store: Store, wanted: Filter, first: int, start: Place | None, page_size: int
) -> Iterator[tuple[SearchCursor, Row]]:
    for status in wanted.statuses[first:]:
        # Labels are listed as each status is reached, because tasks move on while the earlier ones are read.
        labels = [status_label(status, wanted.name)] if wanted.name else list(count_by_label(store, [status], None))
        newest_first = status in FINISHED
        scans = [
            _placed(status, label, scan_all(store, label, start, reverse=newest_first, page_size=page_size))
            for label in labels
        ]
        yield from heapq.merge(*scans, key=lambda found: found[0], reverse=newest_first)
        start = None


def _placed(index: str, label: str, rows: Iterable[Row]) -> Iterator[tuple[SearchCursor, Row]]:
    return ((SearchCursor(index, (dict(row.labels).get(label, 0), row.key)), row) for row in rows)
