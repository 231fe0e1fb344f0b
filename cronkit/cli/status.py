"""`cronkit status`."""

import shutil
import time
from contextlib import suppress
from typing import Annotated

import typer

from cronkit import App, StoreUnavailable, UsageError
from cronkit.cli.options import AppTarget, Json, Namespace, OptionalJob, Url, open_app
from cronkit.cli.output import say, say_json, terminal_width, warn
from cronkit.cli.status_view import problems, status_lines
from cronkit.cli.table import wrapped

commands = typer.Typer()
REFRESH_SECONDS = 1


@commands.command()
def status(
    job: OptionalJob = None,
    watch: Annotated[bool, typer.Option("--watch", help="Refresh every second, until Ctrl-C.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Exit 1 if anything needs attention.")] = False,
    as_json: Json = False,
    url: Url = None,
    namespace: Namespace = None,
    target: AppTarget = None,
) -> None:
    """Show jobs, tasks and runners, or one job in full."""
    if watch and check:
        raise UsageError("--watch never ends, so it cannot go with --check: leave one out")
    app = open_app(target, url, namespace)
    if watch:
        with suppress(KeyboardInterrupt):
            if terminal_width() and not as_json:
                _watch_in_place(app, job)
            else:
                _watch_as_stream(app, job, as_json)
        return
    found = app.status(job)
    if as_json:
        say_json(found)
    else:
        say(*status_lines(found, in_detail=job is not None))
    if check and not found.ok:
        warn(f"The check failed: {problems(found)}.")
        raise typer.Exit(1)


def _watch_in_place(app: App, job: str | None) -> None:
    from rich.live import Live
    from rich.text import Text

    with Live(auto_refresh=False, redirect_stdout=False) as screen:
        while True:
            try:
                lines = _screenful(app, job)
            except StoreUnavailable as error:
                lines = wrapped((str(error), "failed"))
            screen.update(Text.from_ansi("\n".join(lines)), refresh=True)
            time.sleep(REFRESH_SECONDS)


def _screenful(app: App, job: str | None) -> list[str]:
    """As many jobs as leave room for the summary under them."""
    height = limit = shutil.get_terminal_size().lines
    while True:
        found = app.status(job, limit=limit)
        lines = status_lines(found, in_detail=job is not None)
        shown = len(found.jobs) + len(found.damaged)
        if len(lines) <= height or shown <= 1:
            return lines
        limit = max(shown * height // len(lines) - 1, 1)


def _watch_as_stream(app: App, job: str | None, as_json: bool) -> None:
    while True:
        try:
            found = app.status(job)
        except StoreUnavailable as error:
            warn(str(error))
        else:
            if not (say_json(found, indent=0) if as_json else say(*status_lines(found, in_detail=bool(job)), "")):
                return
        time.sleep(REFRESH_SECONDS)
