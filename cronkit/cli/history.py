"""`cronkit history`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from cronkit.cli.options import AppTarget, Job, Json, Namespace, Url, open_app
from cronkit.cli.output import say, say_json
from cronkit.cli.table import Cell, Line, table
from cronkit.display.phrases import counted, headline
from cronkit.durations import span
from cronkit.text import exact

if TYPE_CHECKING:
    from cronkit.client.results import Attempt

commands = typer.Typer()


@commands.command()
def history(
    job: Job,
    limit: Annotated[int | None, typer.Option("--limit", "-n", metavar="N", help="Only the newest N.")] = None,
    as_json: Json = False,
    url: Url = None,
    namespace: Namespace = None,
    target: AppTarget = None,
) -> None:
    """List a job's attempts and the ticks that did not run."""
    attempts = open_app(target, url, namespace).history(job, limit=limit)
    if as_json:
        say_json(attempts)
    elif attempts:
        say(*attempts_table(attempts))
    else:
        say("It has no finished attempts yet.")


def attempts_table(attempts: Iterable[Attempt]) -> list[str]:
    return table(["TICK", "RESULT", "TRY", "STARTED (UTC)", "TOOK", ""], [_line(attempt) for attempt in attempts])


def _line(attempt: Attempt) -> Line:
    tick, status = exact(attempt.scheduled_at), (attempt.status, attempt.status)
    if not attempt.attempt:
        ticks = "" if attempt.count == 1 else f"{counted(attempt.count, 'tick')} up to this one: "
        return Line([tick, status, "-", "-", "-"], [(f"{ticks}{attempt.error}", "quiet")])
    notes: list[Cell] = [(headline(attempt.error), attempt.status)] if attempt.error else []
    started = f"{attempt.started_at:%m-%d %H:%M:%S}"
    how = ("manual" if attempt.manual else "", "quiet")
    return Line([tick, status, str(attempt.attempt), started, span(attempt.duration), how], notes)
