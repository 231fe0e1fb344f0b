"""The options that commands share, and the app that they select."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from cronkit import App
from cronkit.client.store_settings import throwaway_store

Job = Annotated[str, typer.Argument(metavar="JOB", help="The job's name.")]
OptionalJob = Annotated[str | None, typer.Argument(metavar="JOB", help="One job's name.")]
Target = Annotated[str, typer.Argument(metavar="TARGET", help="module:app, module, file.py or file.toml.")]
Url = Annotated[
    str | None,
    typer.Option("--url", metavar="URL", help="The store. Else the app's, CRONKIT_URL or the project's SQLite file."),
]
Namespace = Annotated[
    str | None, typer.Option("--namespace", metavar="NAME", help="Else the app's, CRONKIT_NAMESPACE or 'default'.")
]
AppTarget = Annotated[str | None, typer.Option("--app", metavar="TARGET", help="Borrow this app's settings.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def open_app(target: str | None, url: str | None = None, namespace: str | None = None) -> App:
    if target is None:
        return App(url, namespace)
    from cronkit.launch.target import load_app

    with throwaway_store(), redirect_stdout(sys.stderr):  # What the module prints must not end up in the JSON.
        app = load_app(target)
    app.configure(url, namespace)
    return app
