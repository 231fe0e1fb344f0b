"""`cronkit logs`."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from cronkit.cli.options import AppTarget, Json, Namespace, OptionalJob, Url, open_app
from cronkit.cli.output import say, say_json, styled, warn
from cronkit.errors import StoreUnavailable
from cronkit.text import exact, printable

if TYPE_CHECKING:
    from collections.abc import Callable

    from cronkit.client.jobs.logs import Log

commands = typer.Typer()
_POLL_SECONDS = 0.2


@commands.command()
def logs(
    job: OptionalJob = None,
    task: Annotated[str | None, typer.Option(metavar="ID", help="A task, instead of a job.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing as more comes.")] = False,
    limit: Annotated[int | None, typer.Option("--limit", "-n", min=1, metavar="N", help="Only the newest N.")] = None,
    as_json: Json = False,
    url: Url = None,
    namespace: Namespace = None,
    target: AppTarget = None,
) -> None:
    """Show what a job's last attempts printed and logged."""
    app = open_app(target, url, namespace)
    found = app.logs(job, task=task)
    if as_json and not follow:
        say_json(found[:limit])
        return
    printer = _Printer(as_json, found[limit:] if limit else [])
    if not found and not follow:
        say("No output is stored: its attempts have printed nothing, or it has capture=False.")
    with suppress(KeyboardInterrupt):
        while printer.show(found) and follow:
            found = _next_reading(lambda: app.logs(job, task=task))
    printer.end_line()


def _next_reading(read: Callable[[], list[Log]]) -> list[Log]:
    complained = False
    while True:
        time.sleep(_POLL_SECONDS)
        try:
            return read()
        except StoreUnavailable as error:
            if not complained:
                warn(str(error))
            complained = True


class _Printer:
    """Prints each piece of output once, oldest first."""

    def __init__(self, as_json: bool, left_out: list[Log]) -> None:
        self._as_json = as_json
        self._shown = {log.fence: log.length for log in left_out}
        self._fence = 0
        self._partial_line = ""

    def show(self, found: list[Log]) -> bool:
        """Returns whether anyone is still reading."""
        shown, self._shown = self._shown, {log.fence: log.length for log in found}
        new = [(log, text) for log in reversed(found) if (text := log.since(shown.get(log.fence, 0)))]
        return all(self._show(log, text) for log, text in new)

    def _show(self, log: Log, text: str) -> bool:
        if self._as_json:
            return say_json({"scheduled_at": log.scheduled_at, "attempt": log.attempt, "text": text}, indent=0)
        if log.fence != self._fence:
            self.end_line()
            self._fence = log.fence
            say(styled(f"== {exact(log.scheduled_at)}, attempt {log.attempt}{' (running)' * log.running}", "quiet"))
        *lines, self._partial_line = (self._partial_line + text).replace("\r\n", "\n").split("\n")
        return not lines or say(*(printable(line, lines=True) for line in lines))

    def end_line(self) -> None:
        if self._partial_line:
            say(printable(self._partial_line, lines=True))
        self._partial_line = ""
