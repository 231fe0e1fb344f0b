"""What each page reads. These are plain functions, so Starlette runs them off the event loop."""

from typing import cast, get_args

from starlette.requests import Request
from starlette.responses import Response

from cronkit import App, DamagedRecord, NotFound, UsageError
from cronkit.client.jobs.survey import Condition
from cronkit.dashboard.charts import durations, timeline
from cronkit.dashboard.rendering import render
from cronkit.policy.records import TaskStatus


def app_of(request: Request) -> App:
    return cast(App, request.app.state.cronkit)


def jobs(request: Request) -> Response:
    app, query = app_of(request), request.query_params
    search, only, page = query.get("search", "").strip(), query.get("only") or None, query.get("page", "1")
    if not page.isdecimal() or len(page) > 9:
        raise UsageError(f"page is {page!r:.80}: give a whole number from 1")
    survey = app.survey(search, only=cast(Condition | None, only), page=int(page))
    return _page(request, "jobs.html", survey=survey, search=search, only=only, now=survey.now)


def job(request: Request) -> Response:
    app, name = app_of(request), request.query_params.get("name", "")
    status = app.status(name)
    if status.damaged:
        raise DamagedRecord(status.damaged[0].error)
    found, history = status.jobs[0], app.history(name)
    return _page(
        request,
        "job.html",
        job=found,
        history=history,
        logs=app.logs(name),
        timeline=timeline(history, found.running if found.state == "running" else None, status.now),
        durations=durations(history),
        everything="all" in request.query_params,
        now=status.now,
    )


def tasks(request: Request) -> Response:
    app, query = app_of(request), request.query_params
    status, name, tag, cursor = (query.get(field) or None for field in ("status", "name", "tag", "cursor"))
    overview = app.status(limit=1)
    return _page(
        request,
        "tasks.html",
        page=app.tasks.page(status=status, name=name, tags=_read_tag(tag) if tag else None, cursor=cursor),
        counts={one: app.tasks.count(status=one, name=name) for one in get_args(TaskStatus)},
        backlogs=overview.tasks,
        status=status,
        name=name,
        tag=tag,
        cursor=cursor,
        now=overview.now,
    )


def task(request: Request) -> Response:
    app, task_id = app_of(request), request.query_params.get("id", "").strip()
    if (found := app.tasks.get(task_id)) is None:
        raise NotFound(f"There is no task with the id {task_id!r:.80}. It may have ended and been pruned.")
    return _page(request, "task.html", task=found, logs=app.logs(task=task_id), now=app.now())


def runners(request: Request) -> Response:
    status = app_of(request).status(limit=1)
    return _page(request, "runners.html", runners=status.runners, now=status.now)


def _page(request: Request, template: str, **values: object) -> Response:
    app = app_of(request)
    return render(request, template, store=app.store.name, namespace=app.namespace, **values)


def _read_tag(text: str) -> dict[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise UsageError(f"The tag is {text!r:.80}: give NAME=VALUE, such as user=U1")
    return {name: value}
