"""`cronkit next` and `cronkit check`, which need no store."""

import json
from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from cronkit import App, parse_schedule
from cronkit.cli.options import Json, Target, open_app
from cronkit.cli.output import say, say_json, styled
from cronkit.cli.table import Cell, Line, table, wrapped
from cronkit.display.phrases import counted, options_in_words, with_zone
from cronkit.display.times import clock, in_words, read_time

commands = typer.Typer()


@commands.command("next")
def next_ticks(
    expr: Annotated[str, typer.Argument(metavar="EXPR", help="A schedule, in quotes: '0 2 * * *'.")],
    count: Annotated[int, typer.Option("-n", metavar="N", help="How many ticks.")] = 5,
    tz: Annotated[str, typer.Option(metavar="ZONE", help="The schedule's time zone.")] = "UTC",
    after: Annotated[str | None, typer.Option(metavar="TIME", help="Start here instead of now.")] = None,
    as_json: Json = False,
) -> None:
    """Put a schedule in words, and list its next ticks."""
    ticks = App().next(expr, count, tz=tz, after=None if after is None else read_time(after, "--after", tz))
    if as_json:
        say_json(ticks)
        return
    now = datetime.now(UTC)
    words = parse_schedule(expr, tz).describe()
    say(
        *wrapped((f"{words[:1].upper()}{words[1:]}{f' ({tz})' if ticks else ''}", "strong")),
        *(f"  {clock(tick, tz)}  {styled(in_words(tick, now), 'quiet')}" for tick in ticks),
    )


@commands.command()
def check(target: Target, as_json: Json = False) -> None:
    """Load an app with no store, and list what it declares."""
    checked = open_app(target).check()
    if as_json:
        say_json(checked)
        return
    if checked.jobs:
        lines = [
            Line(
                [
                    (job.name, "strong"),
                    with_zone(job.schedule, job.tz),
                    clock(job.next_run_at, job.tz) if job.next_run_at else "-",
                ],
                [
                    (job.description, "quiet"),
                    *_options(job.capture, job.warn_after, job.heartbeat),
                    *_push(getattr(job, "payload", None)),
                ],
            )
            for job in checked.jobs
        ]
        say(*table(["JOB", "SCHEDULE", "NEXT TICK"], lines), "")
    if checked.handlers:
        lines = [
            Line([(handler.name, "strong")], _options(handler.capture, handler.warn_after))
            for handler in checked.handlers
        ]
        say(*table(["TASK HANDLER"], lines), "")
    say(f"{styled('OK', 'ok')}: {counted(len(checked.jobs), 'job')}, {counted(len(checked.handlers), 'task handler')}.")


def _options(capture: bool, warn_after: float | None, heartbeat: bool = False) -> list[Cell]:
    return [(words, "quiet") for words in options_in_words(capture, warn_after, heartbeat)]


def _push(payload: dict[str, Any] | None) -> list[Cell]:
    """What an entry of a Ponos file would send."""
    if payload is None:
        return []
    return [(f"LPUSH queue:{payload['queue']} {json.dumps(payload)}", "command")]
