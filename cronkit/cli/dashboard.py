"""`cronkit dashboard`."""

from contextlib import suppress
from typing import Annotated

import typer

from cronkit.cli.options import AppTarget, Namespace, Url, open_app
from cronkit.cli.output import say, styled

commands = typer.Typer()


@commands.command()
def dashboard(
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option("--port", min=0, max=65535, metavar="PORT", help="0 for any free one.")] = 8765,
    token: Annotated[
        str | None,
        typer.Option(
            metavar="SECRET",
            envvar="CRONKIT_DASHBOARD_TOKEN",
            help="Needed to sign in. Prefer the variable, which `ps` does not show.",
        ),
    ] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A DNS name that people reach it by. Repeat it for more.")
    ] = None,
    url: Url = None,
    namespace: Namespace = None,
    target: AppTarget = None,
) -> None:
    """Serve a web page that shows and steers jobs and tasks."""
    from cronkit.dashboard.server import serve

    app = open_app(target, url, namespace)
    store = app.store.name
    with suppress(KeyboardInterrupt):
        serve(app, host, port, token, allow_host or (), lambda at: say(styled(f"The dashboard for {store} is at {at}")))
