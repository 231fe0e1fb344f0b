"""`cronkit health`."""

import typer

from cronkit.cli.options import AppTarget, Json, Namespace, Url, open_app
from cronkit.cli.output import report

commands = typer.Typer()


@commands.command()
def health(as_json: Json = False, url: Url = None, namespace: Namespace = None, target: AppTarget = None) -> None:
    """Exit 0 only if a runner on this host is turning its loop. It makes no call to the store."""
    app = open_app(target, url, namespace)
    healthy = app.health()
    verdict = (
        "A runner on this host is alive"
        if healthy
        else "No runner on this host has been alive and able to start workers in the last 15 s"
    )
    report({"healthy": healthy}, as_json, f"{verdict} for {app.store.name}, namespace {app.namespace}.")
    raise typer.Exit(0 if healthy else 1)
