"""How tasks look."""

from __future__ import annotations

import json
from datetime import datetime
from typing import TYPE_CHECKING

from cronkit.cli.history import attempts_table
from cronkit.cli.table import Cell, Line, fields, table
from cronkit.display.phrases import NO_HANDLER, headline, running_remark, with_zone
from cronkit.display.times import in_full, relative
from cronkit.text import retry_task_command

if TYPE_CHECKING:
    from cronkit.client.tasks.results import TaskInfo


def tasks_table(tasks: list[TaskInfo], now: datetime) -> list[str]:
    return table(["ID", "HANDLER", "STATUS", "WHEN", "KEY"], [_line(task, now) for task in tasks])


def _line(task: TaskInfo, now: datetime) -> Line:
    when = task.finished_at or (task.running.started_at if task.running else task.next_run_at)
    notes = _remarks(task, now)
    if task.cron:
        notes.append((f"recurs: {with_zone(task.cron, task.tz)}", "quiet"))
    if task.failing:
        notes.append(("failing", "failed"))
    if task.error and task.error != task.cancel_reason:
        notes.append((headline(task.error), "failed"))
    return Line(
        [task.id, (task.name, "strong"), (task.status, task.status), relative(when, now), task.key or ""], notes
    )


def _remarks(task: TaskInfo, now: datetime) -> list[Cell]:
    if task.running:
        return [running_remark(task.running, now)]
    if task.status == "pending" and not task.has_runner:
        return [(NO_HANDLER, "warning")]
    return [(task.cancel_reason, "quiet")] if task.cancel_reason else []


def task_in_detail(task: TaskInfo, now: datetime) -> list[str]:
    lines = fields(
        [
            ("Task", task.id),
            ("Handler", (task.name, "strong")),
            ("Status", (task.status, task.status)),
            *(("", remark) for remark in _remarks(task, now)),
            ("Arguments", _json(task.args)),
            ("Key", task.key),
            ("Tags", _json(task.tags) if task.tags else None),
            ("Schedule", task.cron and with_zone(task.cron, task.tz)),
            ("Added", in_full(task.created_at, now, task.tz)),
            ("Next run", in_full(task.next_run_at, now, task.tz)),
            ("Ended", in_full(task.finished_at, now, task.tz)),
            ("Result", None if task.result is None else _json(task.result)),
            ("Error", (task.error, "failed") if task.error else None),
            ("Retry it", (retry_task_command(task.id), "command") if task.status == "failed" or task.failing else None),
        ]
    )
    return [*lines, "", *attempts_table(reversed(task.attempts))] if task.attempts else lines


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
