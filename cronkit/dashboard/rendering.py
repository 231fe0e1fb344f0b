"""From templates to responses."""

import json
from datetime import datetime
from functools import cache
from urllib.parse import quote, unquote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from msgspec.structs import replace
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response

from cronkit.client.results import Attempt, JobStatus
from cronkit.dashboard.links import here, link, own_path, way_back
from cronkit.display.phrases import NO_HANDLER, backlog_remarks, counted, headline, job_remarks
from cronkit.display.times import clock, relative
from cronkit.durations import span
from cronkit.errors import CronkitError, NoStore, NotFound, StoreUnavailable, UsageError
from cronkit.text import clash_in_words, exact, printable

_NOTICE = "cronkit_notice"
_PROBLEMS: dict[type, tuple[int, str]] = {
    NoStore: (503, "Nothing is stored here yet"),
    StoreUnavailable: (503, "The store is unavailable"),
    NotFound: (404, "Not found"),
    UsageError: (400, "That cannot be done"),
    CronkitError: (409, "That did not work"),
}


def render(request: Request, template: str, status_code: int = 200, /, **values: object) -> Response:
    notice = "" if _is_from_script(request) else unquote(request.cookies.get(_NOTICE, ""))
    root = "../" * own_path(request).count("/")
    page = _templates().get_template(template).render({"back": here(request), "notice": notice, "root": root} | values)
    response = HTMLResponse(page, status_code)
    if notice:
        response.delete_cookie(_NOTICE, path="")
    return response


def done(request: Request, message: str) -> Response:
    """The answer to a button. A plain form goes back to its page, which shows the message once."""
    if _is_from_script(request):
        return PlainTextResponse(printable(message))
    response = RedirectResponse(way_back(request), 303)
    response.set_cookie(_NOTICE, quote(message, safe=""), max_age=10, path=None, httponly=True, samesite="strict")
    return response


def problem(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status_code, title, message = error.status_code, error.detail, "The dashboard has no such page."
    else:
        status_code, title = next(_PROBLEMS[kind] for kind in type(error).__mro__ if kind in _PROBLEMS)
        message = str(error)
    pressed = request.method == "POST"
    if pressed and isinstance(error, StoreUnavailable):
        message += " Check whether the change was made before you try again."
    if pressed and _is_from_script(request):
        return PlainTextResponse(printable(message), status_code)
    passing = status_code == 503 and not pressed
    back = way_back(request)
    return render(
        request, "problem.html", status_code, title=title, message=message, passing=passing, live=not pressed, back=back
    )


def compile_templates() -> None:
    """So that the first visitor does not wait for it."""
    for name in _templates().list_templates():
        _templates().get_template(name)


def _is_from_script(request: Request) -> bool:
    return "x-cronkit-live" in request.headers


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("cronkit.dashboard"),
        autoescape=True,
        finalize=_spelled_out,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(link=link, remarks=_remarks_as_text, can_rerun=_can_rerun, NO_HANDLER=NO_HANDLER)
    templates.globals.update(backlog_remarks=backlog_remarks, clash_in_words=clash_in_words)
    templates.filters.update(
        {helper.__name__: helper for helper in (clock, counted, exact, headline, relative, span)},
        outcome=_outcome,
        number="{:,.12g}".format,
        json=lambda value: json.dumps(value, ensure_ascii=False, indent=2),
    )
    return templates


def _spelled_out(value: object) -> object:
    """Escaping deals with markup; this deals with escape codes, and characters that reorder or hide text."""
    if not isinstance(value, str) or isinstance(value, Markup) or value.isprintable():
        return value
    return "\n".join(printable(line, lines=True) for line in value.split("\n"))  # Most lines of a log need no work.


def _outcome(entry: Attempt, tz: str) -> str:
    extent = f" in {span(entry.duration)}" if entry.attempt else f": {counted(entry.count, 'tick')}"
    return f"{entry.status.replace('_', ' ')}{extent} · {clock(entry.scheduled_at, tz)}"


def _remarks_as_text(job: JobStatus, now: datetime) -> list[str]:
    without_bar = replace(job, running=job.running and replace(job.running, progress=None))  # The page draws its own.
    return [text for text, _ in job_remarks(without_bar, now)]


def _can_rerun(attempt: Attempt, job: JobStatus, attempts: list[Attempt]) -> bool:
    """Only a tick's last word is offered, so that one which has since succeeded is not run twice by mistake."""
    tick = attempt.scheduled_at
    if attempt.status == "ok" or attempt.retry_at or (job.running and job.running.scheduled_at == tick):
        return False
    return not any(other.scheduled_at == tick and other.fence > attempt.fence for other in attempts)
