"""What the buttons do. Each takes the app and the form's query, and says what came of it."""

from collections.abc import Callable

from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from cronkit import App
from cronkit.dashboard.pages import app_of
from cronkit.dashboard.rendering import done
from cronkit.display.times import read_time
from cronkit.text import exact


def run(app: App, query: QueryParams) -> str:
    name, tick = query.get("name", ""), query.get("tick")
    triggered = app.trigger(name, scheduled_at=read_time(tick, "tick", "UTC") if tick else None)
    return f"Triggered {name} for {exact(triggered.scheduled_at)}."


def abort(app: App, query: QueryParams) -> str:
    name = query.get("name", "")
    changed = app.abort(name, "aborted from the dashboard").changed
    return f"Asked {name} to stop." if changed else f"{name} is not running, or is already stopping."


def pause(app: App, query: QueryParams) -> str:
    name = query.get("name", "")
    return f"Paused {name}." if app.pause(name).changed else f"{name} is already paused."


def resume(app: App, query: QueryParams) -> str:
    name = query.get("name", "")
    return f"Resumed {name}." if app.resume(name).changed else f"{name} is not paused."


def cancel(app: App, query: QueryParams) -> str:
    cancelled = app.tasks.cancel(query.get("id", ""), reason="cancelled from the dashboard")
    return "Cancelled the task." if cancelled else "Nothing to cancel: the task has ended, or is already stopping."


def retry(app: App, query: QueryParams) -> str:
    retried = app.tasks.retry(query.get("id", ""))
    return "The task will be tried again." if retried else "Nothing to retry: the task is running or due."


def _route(action: Callable[[App, QueryParams], str]) -> Route:
    def endpoint(request: Request) -> Response:
        return done(request, action(app_of(request), request.query_params))

    return Route(f"/{action.__name__}", endpoint, methods=["POST"])


ROUTES = [_route(action) for action in (run, abort, pause, resume, cancel, retry)]
