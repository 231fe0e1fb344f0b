"""Phrases that several commands and pages share."""

from __future__ import annotations

import sys
from datetime import datetime
from typing import TYPE_CHECKING

from cronkit.display.times import relative
from cronkit.durations import span
from cronkit.text import exact

if TYPE_CHECKING:
    from cronkit.client.results import Backlog, JobStatus, Progress, Running

NO_CAPTURE = "its output is not stored (capture=False)"
NO_HANDLER = "waiting: no live runner has this handler"

_BAR_WIDTH = 20
_LONGEST_HEADLINE = 300


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def with_zone(schedule: str, tz: str) -> str:
    return schedule if tz == "UTC" else f"{schedule} {tz}"


def headline(error: str) -> str:
    """The start of an error, for a table."""
    first = error.strip().partition("\n")[0][:_LONGEST_HEADLINE]
    return first if first == error.strip() else first + " ..."


def job_remarks(job: JobStatus, now: datetime) -> list[tuple[str, str]]:
    """What the columns of a table leave unsaid. Each remark comes with a tone, which picks its colour."""
    remarks: list[tuple[str, str]] = []
    if job.running:
        remarks.append(running_remark(job.running, now))
    if job.failure and job.failure != job.last_run:
        remarks.append(
            (f"the run for {exact(job.failure.scheduled_at)} failed, and no later tick has succeeded", "failed")
        )
    if job.failed and job.consecutive_failures > 1:
        remarks.append((f"{job.consecutive_failures:,} runs in a row have failed", "failed"))
    if job.held_until:
        why = "the store lost data, and an attempt may still be running elsewhere"
        remarks.append((f"held for {span((job.held_until - now).total_seconds())} more: {why}", "warning"))
    if job.has_leftovers:
        remarks.append(("its last attempt left work running, which is stopped when the next is due", "warning"))
    if job.overdue and job.next_run_at and job.next_run_at < now:
        remarks.append((f"was due {relative(job.next_run_at, now)}", "failed"))
    if job.paused and job.state != "paused":
        remarks.append(("paused from the end of this attempt", "paused"))
    if job.triggers:
        remarks.append((f"{counted(job.triggers, 'triggered run')} waiting", "plain"))
    if job.dropped_at and not job.has_runner:
        remarks.append((f"dropped by a newer deploy {relative(job.dropped_at, now)}", "quiet"))
    return remarks + [(words, "quiet") for words in options_in_words(job.capture, job.warn_after, job.heartbeat)]


def options_in_words(capture: bool, warn_after: float | None, heartbeat: bool = False) -> list[str]:
    words = [] if capture else [NO_CAPTURE]
    if warn_after:
        words.append(f"warn_after={span(warn_after)}")
    return [*words, "has a heartbeat URL"] if heartbeat else words


def backlog_remarks(backlog: Backlog, now: datetime) -> list[tuple[str, str]]:
    remarks = []
    if backlog.failed:
        last = f"{counted(backlog.failed, 'task')} failed, the last {relative(backlog.last_failed_at, now)}"
        remarks.append((last, "failed" if "failed" in backlog.problems else "quiet"))
    if backlog.failing:
        remarks.append((f"{counted(backlog.failing, 'recurring task')} failing", "failed"))
    if backlog.stuck:
        remarks.append((f"{counted(backlog.stuck, 'task')} stuck", "failed"))
    if not backlog.has_runner and (backlog.pending or backlog.running):
        remarks.append((NO_HANDLER, "failed" if "no_runner" in backlog.problems else "warning"))
    return remarks


def running_remark(running: Running, now: datetime) -> tuple[str, str]:
    if running.silent:
        ends = running.lease_ends_at
        lease = f"the lease {'ends' if ends > now else 'ended'} {relative(ends, now)}"
        return f"its runner fell silent during an attempt; {lease}", "lost"
    words = _running_in_words(running, now)
    return (f"stuck: {words}", "failed") if running.stuck else (words, "running")


def _running_in_words(running: Running, now: datetime) -> str:
    parts = [_progress(running.progress)] if running.progress else []
    elapsed = span(max((now - running.started_at).total_seconds(), 0))
    parts.append(f"{f'attempt {running.attempt}' if running.attempt > 1 else 'running'} for {elapsed}")
    if running.aborting:
        parts.append(f"asked to stop: {running.aborting}")
    return ", ".join(parts)


def _progress(progress: Progress) -> str:
    if not progress.total:
        return f"{progress.done:,.12g} done"
    share = min(progress.done / progress.total, 1)
    full, empty = "█░" if sys.stdout.encoding.lower().startswith("utf") else "#-"
    bar = (full * int(share * _BAR_WIDTH)).ljust(_BAR_WIDTH, empty)
    return f"{bar} {int(share * 100)}% ({progress.done:,.12g} of {progress.total:,.12g})"
