"""Counting what a runner did, for the summary of `run_due` and `--once`."""

from collections import Counter

from cronkit.definitions.context import moment
from cronkit.runner.events import Report
from cronkit.storage.summary import Summary

_COUNTED = ("start", "success", "failure", "retry", "skip", "miss")


class EventCounter:
    """An observer."""

    def __init__(self) -> None:
        self._counts: Counter[str | None] = Counter()

    def __call__(self, reports: list[Report]) -> None:
        for report in reports:
            if report.entry or not report.alert:
                self._counts[report.event] += report.entry.count if report.entry else 1

    def summary(self, at: int, next_due: int | None) -> Summary:
        start, success, failure, retry, skip, miss = map(self._counts.__getitem__, _COUNTED)
        next_due_at = None if next_due is None else moment(max(next_due, at))
        return Summary(moment(at), start, success, failure, retry, skip, miss, next_due_at)
