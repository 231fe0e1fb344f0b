"""How `cronkit status` looks."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

from cronkit.cli.output import styled, terminal_width
from cronkit.cli.table import Cell, Line, fields, table, wrapped
from cronkit.display.phrases import backlog_remarks, counted, headline, job_remarks, with_zone
from cronkit.display.times import in_full, relative
from cronkit.durations import span
from cronkit.text import clash_in_words, command, rerun_job_command, some_of

if TYPE_CHECKING:
    from cronkit.client.results import Backlog, JobStatus, Status

_ROOM_FOR_ZONES = 120
_PROBLEMS = {"failed": "failed", "overdue": "overdue", "stuck": "stuck", "no_runner": "with no runner"}


def status_lines(status: Status, *, in_detail: bool) -> list[str]:
    sections = []
    if in_detail and status.jobs:
        sections.append(_job_in_detail(status.jobs[0], status.now))
    elif status.jobs or status.damaged:
        room = terminal_width()
        zone_below = room is not None and room < _ROOM_FOR_ZONES
        lines = [line for job in status.jobs for line in _job_lines(job, status.now, zone_below)]
        lines += [Line([one.name, "?", ("damaged", "damaged")], [one.error]) for one in status.damaged]
        sections.append(table(["JOB", "SCHEDULE", "STATE", "LAST", "WHEN", "TOOK", "NEXT"], lines))
    if status.tasks:
        lines = [_backlog_line(backlog, status.now) for backlog in status.tasks]
        sections.append(table(["TASK", "PENDING", "RUNNING", "NEXT"], lines))
    for clash in status.clashes:
        sections.append(wrapped((clash_in_words(clash.first, clash.second, clash.names), "failed")))
    return [line for section in sections for line in (*section, "")] + _summary(status, in_detail)


def problems(status: Status) -> str:
    subjects: list[JobStatus | Backlog] = [*status.jobs, *status.tasks]
    kinds = {words: [one.name for one in subjects if kind in one.problems] for kind, words in _PROBLEMS.items()}
    kinds["damaged"] = [one.name for one in status.damaged]
    kinds["declared by two apps in one namespace"] = sorted({name for clash in status.clashes for name in clash.names})
    return "; ".join(f"{len(names):,} {kind} ({some_of(names)})" for kind, names in kinds.items() if names)


def _job_lines(job: JobStatus, now: datetime, zone_below: bool) -> list[Line]:
    last = job.last_run
    notes: list[Cell] = [*job_remarks(job, now)]
    if last and last.error:
        notes.append((headline(last.error), last.status))
    if job.skipped or job.missed:
        notes.append((_ticks_not_run(job), "quiet"))
    cells: list[Cell] = [
        (job.name, "strong"),
        job.schedule if zone_below else with_zone(job.schedule, job.tz),
        (job.state, job.state),
        (last.status, last.status) if last else "-",
        relative(last.finished_at, now) if last else "-",
        span(last.duration) if last else "-",
        ("overdue", "failed") if job.overdue else _next_run(job, now),
    ]
    if zone_below and job.tz != "UTC":
        return [Line(cells), Line(["", (job.tz, "quiet")], notes)]
    return [Line(cells, notes)]


def _next_run(job: JobStatus, now: datetime) -> str:
    return "due" if job.next_run_at and job.next_run_at <= now else relative(job.next_run_at, now)


def _ticks_not_run(job: JobStatus) -> str:
    counts = {"skipped": job.skipped, "missed": job.missed}
    return ", ".join(f"{counted(count, 'tick')} {kind}" for kind, count in counts.items() if count)


def _job_in_detail(job: JobStatus, now: datetime) -> list[str]:
    pairs: list[tuple[str, Cell | None]] = [
        ("Schedule", f"{with_zone(job.schedule, job.tz)} ({job.description})"),
        ("State", (job.state if job.has_runner else f"{job.state}: no live runner declares it", job.state)),
        *(("", remark) for remark in job_remarks(job, now)),
        ("If its app is gone", (command("retire", job.app), "command") if "no_runner" in job.problems else None),
        ("Runner", job.running.runner if job.running else None),
        ("Next run", in_full(job.next_run_at, now, job.tz) or "none planned"),
        ("Last success", in_full(job.last_success_at, now, job.tz) or "never"),
        ("Not run", _ticks_not_run(job) or None),
    ]
    if last := job.last_run:
        rerun = rerun_job_command(job.name, (job.failure or last).scheduled_at)
        pairs += [
            ("Last run", (f"{last.status} after {span(last.duration)}, on attempt {last.attempt}", last.status)),
            ("  for", in_full(last.scheduled_at, now, job.tz)),
            ("  ended", in_full(last.finished_at, now, job.tz)),
            ("  on", last.runner),
            ("  error", (last.error, last.status) if last.error else None),
            ("Rerun it", (rerun, "command") if job.failed else None),
        ]
    return [styled(job.name, "strong"), *fields(pairs)]


def _backlog_line(backlog: Backlog, now: datetime) -> Line:
    due = backlog.oldest_due_at
    upcoming = f"oldest due {relative(due, now)}" if due else relative(backlog.next_run_at, now)
    notes = backlog_remarks(backlog, now)
    return Line([(backlog.name, "strong"), f"{backlog.pending:,}", f"{backlog.running:,}", upcoming], notes)


def _summary(status: Status, in_detail: bool) -> list[str]:
    runners = [f"{one.host} (pid {one.pid}{', draining' if one.draining else ''})" for one in status.runners]
    shown = len(status.jobs) + len(status.damaged)
    jobs = None
    if status.cursor:
        jobs = f"the first {shown:,} of {status.total_jobs:,}"
    elif not in_detail and not shown:
        jobs = "none declared"
    return fields(
        [
            ("Jobs", jobs),
            ("Problems", None if status.ok or in_detail else (problems(status), "failed")),
            ("Runners", some_of(runners) or ("none live: start one with `cronkit run`", "warning")),
            ("Store", (status.store, "command")),
            ("Namespace", None if status.namespace == "default" else status.namespace),
        ]
    )
