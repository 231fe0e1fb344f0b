"""`cronkit run`. This process holds the leases, so it never imports the user's app."""

import re
from typing import Annotated, Literal

import typer

from cronkit.cli.options import Namespace, Target, Url
from cronkit.durations import format_ms, to_ms
from cronkit.errors import UsageError
from cronkit.launch.options import RunOptions

commands = typer.Typer()
_DEFAULT = RunOptions(target="")


def _to_bytes(size: str) -> int:
    if not (match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([MG])i?B?", size.strip(), re.IGNORECASE)):
        raise UsageError(f"--memory is {size!r:.80}: give a size with its unit, such as 512MB or 2GB")
    return max(int(float(match[1]) * 2 ** (20 if match[2] in "Mm" else 30)), 1)


@commands.command()
def run(
    target: Target,
    url: Url = None,
    namespace: Namespace = None,
    processes: Annotated[int, typer.Option(min=1, metavar="N", help="Shared worker processes.")] = _DEFAULT.processes,
    memory: Annotated[
        str | None, typer.Option(metavar="SIZE", help="The budget for jobs' own processes, such as 512MB or 2GB.")
    ] = None,
    no_fork: Annotated[
        bool, typer.Option("--no-fork", help="Import the app in each worker, instead of forking.")
    ] = False,
    concurrency: Annotated[int, typer.Option(min=1, metavar="N", help="The most runs at once.")] = _DEFAULT.concurrency,
    grace: Annotated[
        str, typer.Option(metavar="DURATION", help="How long a shutdown waits before it aborts runs.")
    ] = format_ms(_DEFAULT.grace),
    once: Annotated[bool, typer.Option("--once", help="Run what is due, then exit: 1 if a run failed.")] = False,
    reload: Annotated[bool, typer.Option("--reload", help="Restart when the code changes.")] = False,
    only: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Take only this job or handler. Repeat it for more.")
    ] = None,
    log_format: Annotated[Literal["text", "json"], typer.Option(help="How to write the log.")] = "text",
    metrics_port: Annotated[
        int | None, typer.Option(min=1, max=65535, metavar="PORT", help="Serve Prometheus metrics here.")
    ] = None,
    metrics_host: Annotated[
        str, typer.Option(metavar="HOST", help="The metrics' address; 0.0.0.0 opens them to the network.")
    ] = _DEFAULT.metrics_host,
    alert_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Post alerts here. Prefer CRONKIT_ALERT_URL, which `ps` does not show."),
    ] = None,
) -> None:
    """Run an app's jobs and tasks."""
    options = RunOptions(
        target=target,
        url=url,
        namespace=namespace,
        processes=processes,
        memory=None if memory is None else _to_bytes(memory),
        fork=not no_fork,
        concurrency=concurrency,
        grace=to_ms(grace, "--grace"),
        once=once,
        reload=reload,
        only=tuple(only or ()),
        log_format=log_format,
        metrics_port=metrics_port,
        metrics_host=metrics_host,
        alert_url=alert_url,
    )
    from cronkit.launch.serve import serve

    raise SystemExit(serve(options))
