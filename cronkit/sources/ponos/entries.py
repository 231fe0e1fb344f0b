"""One `[schedule.NAME]` table, checked."""

import math
import re
from datetime import date, time
from typing import Any, NamedTuple

from cronkit import Schedule, ScheduleError, UsageError, parse_schedule
from cronkit.sources.ponos.payload import RubyJob
from cronkit.sources.ponos.tables import read_table, read_text

_KEYS = ("period", "cron", "tz", "job", "queue", "retry", "args")
_RUBY_CLASS = re.compile(r"(::)?[A-Z]\w*(::[A-Z]\w*)*")
_DEEPEST = 90  # Ruby's JSON parser stops at 100 levels, and the payload takes a few.


class PonosEntry(NamedTuple):
    schedule: Schedule
    job: RubyJob


def read_entry(value: object, driver: str) -> PonosEntry:
    table = read_table(value, _KEYS)
    job = RubyJob(
        driver=driver,
        class_name=_class_name(read_text(table, "job", example="ReportJob")),
        queue="default" if table.get("queue", "") == "" else read_text(table, "queue", example="mailers"),
        retry=_retry(table.get("retry", False)),
        args=_arguments(table.get("args", [])),
    )
    return PonosEntry(_schedule(table), job)


def _schedule(table: dict[str, Any]) -> Schedule:
    tz = read_text({"tz": "UTC", **table}, "tz", example="Europe/Paris")
    if "cron" in table:
        if "period" in table:
            raise UsageError("it has both period and cron: remove one of them")
        return parse_schedule(table["cron"], tz)
    period = read_text(table, "period", example="0 30 2 * * *")
    fields = period.split()
    if len(fields) == 5 and not period.startswith("@"):
        raise UsageError(_both_readings(" ".join(fields)))
    return parse_schedule(period, tz)


def _both_readings(fields: str) -> str:
    lines = [f"period {fields!r} has five fields, which can be read two ways. Write six, with seconds first:"]
    for first, period in (("minutes, as in a crontab", f"0 {fields}"), ("seconds", f"{fields} *")):
        try:
            reading = f'period = "{period}" runs {parse_schedule(period).describe()}'
        except ScheduleError as error:
            reading = str(error)
        lines.append(f"  if it starts with {first}: {reading}")
    return "\n".join(lines)


def _class_name(name: str) -> str:
    if not _RUBY_CLASS.fullmatch(name):
        raise UsageError(f"job is {name!r:.80}: give the name of a Ruby class, such as ReportJob or Billing::ChargeJob")
    return name


def _retry(retry: object) -> bool | int:
    if not isinstance(retry, int) or retry < 0:
        raise UsageError(f"retry is {retry!r:.80}: write true, false or a number of retries, without quotes")
    return retry


def _arguments(args: object) -> list[Any]:
    if not isinstance(args, list | dict):
        raise UsageError('args must be a list, as in args = [7, "eu", { dry_run = true }]')
    return [_to_json(argument, 1) for argument in (args if isinstance(args, list) else [args])]


def _to_json(value: object, depth: int) -> object:
    if depth > _DEEPEST:
        raise UsageError(f"args is nested more than {_DEEPEST} levels deep, which Sidekiq cannot read: flatten it")
    match value:
        case dict():
            return {key: _to_json(item, depth + 1) for key, item in value.items()}
        case list():
            return [_to_json(item, depth + 1) for item in value]
        case date() | time():
            return value.isoformat()
        case float() if not math.isfinite(value):
            raise UsageError(f"args holds {value}, which JSON cannot carry: write a finite number, or text")
    return value
