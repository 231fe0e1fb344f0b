"""Events in words, for the operator."""

import logging
from functools import lru_cache

from cronkit.definitions.context import moment
from cronkit.durations import SECOND, span
from cronkit.policy.records import Entry, Record
from cronkit.policy.ticks import PAUSED
from cronkit.runner.events import Report
from cronkit.text import exact, printable, rerun_job_command, retry_task_command

log = logging.getLogger("cronkit")

_LEVELS = {"start": logging.INFO, "success": logging.INFO, "failure": logging.ERROR}
_VERBS = {"aborted": "was aborted", "interrupted": "was interrupted", "lost": "was lost"}
_span = lru_cache(maxsize=256)(span)


def level_of(report: Report) -> int:
    if report.entry and report.entry.status == "skipped" and report.entry.error == PAUSED:
        return logging.INFO
    return _LEVELS.get(report.event or "", logging.WARNING)


@lru_cache(maxsize=256)
def timestamp(ms: int) -> str:
    return exact(moment(ms))


def describe_report(report: Report) -> str:
    """One line, which is safe to show."""
    record, entry = report.record, report.entry
    subject = f"{record.name} [task {record.task.id}]" if record.task else record.name
    if entry is None:
        assert record.run
        return f"{subject} started ({_which(record.run.tick, record.run.attempt, record.run.manual)})"
    if entry.status in ("skipped", "missed"):
        ticks = "tick" if entry.count == 1 else f"{entry.count:,} ticks up to"
        reason = "overlap: the previous run is still going" if entry.error == "overlap" else entry.error
        return f"{subject} {entry.status} {ticks} {timestamp(entry.tick)} ({reason})"
    took, which = (
        _span(max(entry.finished - entry.started, 0) / SECOND),
        _which(entry.tick, entry.attempt, entry.manual),
    )
    if entry.status == "ok":
        return f"{subject} ok in {took} ({which})"
    error = printable(entry.error or "").rstrip(".")
    if entry.status == "timed_out":
        return f"{subject} {error} ({which}).{_what_next(record, entry)}"
    verb = _VERBS.get(entry.status, entry.status)
    return f"{subject} {verb} after {took} ({which}): {error}.{_what_next(record, entry)}"


@lru_cache(maxsize=256)
def _which(tick: int, attempt: int, manual: bool) -> str:
    return f"{'triggered for' if manual else 'tick'} {timestamp(tick)}{f', attempt {attempt}' if attempt > 1 else ''}"


def _what_next(record: Record, entry: Entry) -> str:
    if entry.retry_at is not None:
        delay = entry.retry_at - entry.finished
        return f" Retrying in {span(delay / SECOND)}." if delay else " It will be tried again at once."
    if not entry.ended_run_in_failure:
        return ""
    rerun = retry_task_command(record.task.id) if record.task else rerun_job_command(record.name, moment(entry.tick))
    return f" To rerun it: {rerun}"


def log_reports(reports: list[Report]) -> None:
    """The observer of an embedded runner, which leaves handlers and formats to its host."""
    if not log.isEnabledFor(logging.INFO):
        reports = [report for report in reports if report.entry and report.entry.status != "ok"]
    for report in reports:
        traceback = f"\n{printable(report.traceback, lines=True)}" if report.traceback else ""
        log.log(level_of(report), "%s%s", describe_report(report), traceback)
