"""Events in words, for the operator."""

import logging
from functools import lru_cache

from cronkit.definitions.context import moment
from cronkit.durations import SECOND, span
from cronkit.policy.alerts import EventData
from cronkit.policy.records import Entry
from cronkit.policy.ticks import PAUSED
from cronkit.runner.events import Report
from cronkit.text import command, exact, printable, rerun_job_command, retry_task_command

log = logging.getLogger("cronkit")

_LEVELS = {
    "start": logging.INFO,
    "success": logging.INFO,
    "recovery": logging.INFO,
    "stuck": logging.ERROR,
    "failure": logging.ERROR,
}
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
    task_id = record.task.id if record.task else None
    if entry:
        return _describe_entry(record.name, task_id, entry)
    if report.alert:
        return describe_alert(report.alert)
    assert record.run
    return (
        f"{_subject(record.name, task_id)} started ({_which(record.run.tick, record.run.attempt, record.run.manual)})"
    )


def describe_alert(alert: EventData, before_command: str = "") -> str:
    subject = _subject(alert.name, alert.task_id)
    if alert.entry is None:
        stop = command("tasks cancel", alert.task_id) if alert.task_id else command("abort", alert.name)
        lasted, which = span((alert.lasted or 0) / SECOND), _which(alert.tick, alert.attempt, False)
        return f"{subject} is stuck: it has been running for {lasted} ({which}). To stop it: {before_command}{stop}"
    if alert.event == "recovery":
        return f"{subject} has recovered, after {alert.failures:,} failed run{'s' * (alert.failures != 1)}"
    in_a_row = f" ({alert.failures:,} runs in a row)" if alert.failures > 1 else ""
    return _describe_entry(alert.name, alert.task_id, alert.entry, in_a_row, before_command)


def _subject(name: str, task_id: str | None) -> str:
    return f"{name} [task {task_id}]" if task_id else name


def _describe_entry(name: str, task_id: str | None, entry: Entry, remark: str = "", before_command: str = "") -> str:
    subject = _subject(name, task_id) + remark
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
        return f"{subject} {error} ({which}).{_what_next(name, task_id, entry, before_command)}"
    verb = _VERBS.get(entry.status, entry.status)
    return f"{subject} {verb} after {took} ({which}): {error}.{_what_next(name, task_id, entry, before_command)}"


@lru_cache(maxsize=256)
def _which(tick: int, attempt: int, manual: bool) -> str:
    return f"{'triggered for' if manual else 'tick'} {timestamp(tick)}{f', attempt {attempt}' if attempt > 1 else ''}"


def _what_next(name: str, task_id: str | None, entry: Entry, before_command: str) -> str:
    if entry.retry_at is not None:
        delay = entry.retry_at - entry.finished
        return f" Retrying in {span(delay / SECOND)}." if delay else " It will be tried again at once."
    if not entry.ended_run_in_failure:
        return ""
    rerun = retry_task_command(task_id) if task_id else rerun_job_command(name, moment(entry.tick))
    return f" To rerun it: {before_command}{rerun}"


def log_reports(reports: list[Report]) -> None:
    """The observer of an embedded runner, which leaves handlers and formats to its host."""
    if not log.isEnabledFor(logging.INFO):
        reports = [report for report in reports if report.alert or (report.entry and report.entry.status != "ok")]
    for report in reports:
        # An exception has been logged as an error already, and a second one would be a second incident in Sentry.
        level = logging.WARNING if report.traceback and report.traceback.was_shown else level_of(report)
        log.log(level, "%s", with_traceback(report))


def with_traceback(report: Report) -> str:
    if report.traceback is None or report.traceback.was_shown:
        return describe_report(report)
    return f"{describe_report(report)}\n{printable(report.traceback.text, lines=True)}"
