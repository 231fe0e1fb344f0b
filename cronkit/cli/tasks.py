"""`cronkit tasks`."""

import json
import sys
from itertools import islice
from typing import Annotated, Any, Literal

import typer

from cronkit import NotFound, UsageError
from cronkit.cli.options import AppTarget, Json, Namespace, Url, open_app
from cronkit.cli.output import report, say, say_json, warn
from cronkit.cli.task_view import task_in_detail, tasks_table
from cronkit.display.phrases import counted
from cronkit.display.times import read_time

commands = typer.Typer(help="Add, inspect and cancel stored tasks.")

Id = Annotated[str | None, typer.Argument(metavar="ID", help="The task's id.")]
Name = Annotated[str | None, typer.Option("--name", metavar="HANDLER", help="The handler's name.")]
Key = Annotated[str | None, typer.Option("--key", metavar="KEY", help="Unique among a handler's unfinished tasks.")]
Tags = Annotated[list[str] | None, typer.Option("--tag", metavar="NAME=VALUE", help="Repeat it for more.")]
Statuses = Annotated[list[str] | None, typer.Option("--status", metavar="STATUS", help="Repeat it for any of several.")]


@commands.command()
def add(
    name: Annotated[str, typer.Argument(metavar="HANDLER", help="The handler's name.")],
    args: Annotated[str, typer.Option(metavar="JSON", help="An object of arguments, or - for standard input.")] = "{}",
    at: Annotated[str | None, typer.Option(metavar="TIME", help="Run at this time.")] = None,
    delay: Annotated[str | None, typer.Option(metavar="DURATION", help="Run after this long.")] = None,
    cron: Annotated[str | None, typer.Option(metavar="EXPR", help="Run on this schedule.")] = None,
    tz: Annotated[str, typer.Option(metavar="ZONE", help="The zone of --cron, or of an --at with no offset.")] = "UTC",
    key: Key = None,
    if_exists: Annotated[Literal["replace", "keep"], typer.Option(help="If a task has that key.")] = "replace",
    tags: Tags = None,
    expires: Annotated[str | None, typer.Option(metavar="DURATION", help="Never start later than this.")] = None,
    jitter: Annotated[str | None, typer.Option(metavar="DURATION", help="Start up to this much later.")] = None,
    as_json: Json = False,
    url: Url = None,
    namespace: Namespace = None,
    target: AppTarget = None,
) -> None:
    """Store a task, and print its id."""
    app = open_app(target, url, namespace)
    task_id = app.tasks.add(
        name,
        args=_read_args(args),
        at=None if at is None else read_time(at, "--at", tz),
        delay=delay,
        cron=cron,
        tz=tz,
        key=key,
        if_exists=if_exists,
        tags=_read_tags(tags),
        expires=expires,
        jitter=jitter,
    )
    report({"id": task_id}, as_json, task_id)
    if (task := app.tasks.get(task_id)) and task.status == "pending" and not task.has_runner:
        warn(f"No live runner on {app.store.name} has the handler {name!r}, so the task waits for one.")


@commands.command("list")
def list_tasks(
    status: Statuses = None,
    name: Name = None,
    tags: Tags = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=0, max=10**9, metavar="N", help="0 for all.")] = 100,
    as_json: Json = False,
    url: Url = None,
    namespace: Namespace = None,
    target: AppTarget = None,
) -> None:
    """List the tasks that match every filter."""
    app = open_app(target, url, namespace)
    found = app.tasks.list(status=status or None, name=name, tags=_read_tags(tags))
    tasks = list(islice(found, limit or None))
    if as_json:
        say_json(tasks)
    elif tasks:
        say(*tasks_table(tasks, app.now()))
    else:
        say("No tasks match." if status or name or tags else "There are no tasks.")
    if next(found, None):
        warn(f"These are the first {limit:,}. Add filters, or raise --limit (0 for all).")


@commands.command()
def show(
    task_id: Id = None,
    name: Name = None,
    key: Key = None,
    as_json: Json = False,
    url: Url = None,
    namespace: Namespace = None,
    target: AppTarget = None,
) -> None:
    """Show a task and its attempts, by id or by --name and --key."""
    app = open_app(target, url, namespace)
    if (task := app.tasks.get(task_id, key, name=name)) is None:
        wanted = f"the id {task_id!r}" if key is None else f"the handler {name or task_id!r} and the key {key!r}"
        raise NotFound(f"There is no task with {wanted} in {app.store.name}.")
    if as_json:
        say_json(task)
    else:
        say(*task_in_detail(task, app.now()))


@commands.command()
def cancel(
    task_id: Id = None,
    name: Name = None,
    key: Key = None,
    tags: Tags = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Kept with each task.")] = None,
    as_json: Json = False,
    url: Url = None,
    namespace: Namespace = None,
    target: AppTarget = None,
) -> None:
    """Cancel the unfinished tasks that match every filter."""
    app = open_app(target, url, namespace)
    count = app.tasks.cancel(task_id, name=name, key=key, tags=_read_tags(tags), reason=reason)
    if not count and task_id is not None and app.tasks.get(task_id) is None:
        raise NotFound(f"There is no task with the id {task_id!r} in {app.store.name}.")
    report({"cancelled": count}, as_json, f"Cancelled {counted(count, 'task')}.")


@commands.command()
def retry(
    task_id: Annotated[str, typer.Argument(metavar="ID", help="The task's id.")],
    as_json: Json = False,
    url: Url = None,
    namespace: Namespace = None,
    target: AppTarget = None,
) -> None:
    """Give a task that did not succeed another go."""
    retried = open_app(target, url, namespace).tasks.retry(task_id)
    message = "It will be tried again." if retried else "Nothing to retry: it is running, due or has not failed."
    report({"retried": retried}, as_json, message)


@commands.command()
def prune(
    status: Statuses = None,
    older_than: Annotated[str, typer.Option(metavar="DURATION", help="Only those that ended this long ago.")] = "0s",
    as_json: Json = False,
    url: Url = None,
    namespace: Namespace = None,
    target: AppTarget = None,
) -> None:
    """Delete finished tasks."""
    count = open_app(target, url, namespace).tasks.prune(status or None, older_than)
    report({"pruned": count}, as_json, f"Deleted {counted(count, 'finished task')}.")


def _read_args(text: str) -> Any:
    try:
        return json.loads(sys.stdin.read() if text == "-" else text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"""--args is not JSON ({error}): give an object such as '{{"user": "U1"}}'""") from None


def _read_tags(pairs: list[str] | None) -> dict[str, list[str]]:
    tags: dict[str, list[str]] = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not equals:
            raise UsageError(f"--tag is {pair!r:.80}: give NAME=VALUE, such as user=U1")
        tags.setdefault(name, []).append(value)
    return tags
