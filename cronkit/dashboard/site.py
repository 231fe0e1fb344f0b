"""Putting the ASGI app together."""

from collections.abc import Iterable
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from cronkit import App, CronkitError, UsageError
from cronkit.dashboard import actions, pages
from cronkit.dashboard.access import AccessControl, Auth, check_auth, read_hosts
from cronkit.dashboard.rendering import compile_templates, problem


def create_dashboard(app: App, *, auth: Auth | None = None, hosts: Iterable[str] = ()) -> Starlette:
    """An ASGI app that shows and steers `app`'s store. It can be mounted under any prefix.

    `auth` must be given: a `Token`; a function that takes the request and returns True to let it in; "loopback",
    for this machine only; or "external", if something in front already authenticates every request.
    `hosts` are the names that people reach it by. `localhost` and IP addresses need not be listed.
    """
    if not isinstance(app, App):
        raise UsageError(f"create_dashboard got a {type(app).__name__}: give it cronkit.app, or a cronkit.App")
    # Every page is one level deep and takes names in its query, so relative links suit any prefix and any name.
    site = Starlette(
        routes=[
            Route("/", pages.jobs),
            Route("/job", pages.job),
            Route("/tasks", pages.tasks),
            Route("/task", pages.task),
            Route("/runners", pages.runners),
            *actions.ROUTES,
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ],
        middleware=[Middleware(AccessControl, auth=check_auth(auth), hosts=read_hosts(hosts))],
        exception_handlers={CronkitError: problem, HTTPException: problem},
    )
    site.state.cronkit = app
    compile_templates()
    return site
