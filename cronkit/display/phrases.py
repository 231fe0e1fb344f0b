"""Phrases that several commands and pages share."""

from __future__ import annotations

import sys
from datetime import datetime
from typing import TYPE_CHECKING

from cronkit.display.times import relative
from cronkit.durations import span

if TYPE_CHECKING:
    from cronkit.client.results import JobStatus, Progress, Running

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
    if job.running and job.has_runner:
        remarks.append((running_in_words(job.running, now), "running"))
    elif job.running:
        ends = job.running.lease_ends_at
        lease = f"the lease {'ends' if ends > now else 'ended'} {relative(ends, now)}"
        remarks.append((f"its runner fell silent during an attempt; {lease}", "lost"))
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
    if not job.capture:
        remarks.append((NO_CAPTURE, "quiet"))
    return remarks


def running_in_words(running: Running, now: datetime) -> str:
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
