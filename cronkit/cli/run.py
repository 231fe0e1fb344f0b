"""`cronkit run`. This process holds the leases, so it never imports the user's app."""

from typing import Annotated, Literal

import typer

from cronkit.cli.options import Namespace, Target, Url
from cronkit.durations import format_ms, to_ms
from cronkit.launch.options import RunOptions

commands = typer.Typer()
_DEFAULT = RunOptions(target="")


@commands.command()
def run(
    target: Target,
    url: Url = None,
    namespace: Namespace = None,
    processes: Annotated[int, typer.Option(min=1, metavar="N", help="Shared worker processes.")] = _DEFAULT.processes,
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
) -> None:
    """Run an app's jobs and tasks."""
    options = RunOptions(
        target=target,
        url=url,
        namespace=namespace,
        processes=processes,
        concurrency=concurrency,
        grace=to_ms(grace, "--grace"),
        once=once,
        reload=reload,
        only=tuple(only or ()),
        log_format=log_format,
        metrics_port=metrics_port,
        metrics_host=metrics_host,
    )
    from cronkit.launch.serve import serve

    raise SystemExit(serve(options))
