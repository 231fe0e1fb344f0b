"""`cronkit trigger`, `abort`, `pause`, `resume` and `retire`."""

from typing import Annotated

import typer

from cronkit import DamagedRecord
from cronkit.cli.options import AppTarget, Job, Json, Namespace, Url, open_app
from cronkit.cli.output import report, say, say_json, styled, warn
from cronkit.cli.table import wrapped
from cronkit.display.times import clock, read_time_or_date
from cronkit.durations import span
from cronkit.text import command, exact, some_of

commands = typer.Typer()


@commands.command()
def trigger(
    job: Job,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the run, and exit 1 unless it succeeds.")] = False,
    tick: Annotated[
        str | None,
        typer.Option("--for", metavar="TIME", help="A tick that has passed, or its date, in the job's zone."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Let --for be any time. It gets a new run_id.")] = False,
    as_json: Json = False,
    url: Url = None,
    namespace: Namespace = None,
    target: AppTarget = None,
) -> None:
    """Run a job now, under its usual lock."""
    app = open_app(target, url, namespace)
    status = app.status(job)
    if status.damaged:
        raise DamagedRecord(status.damaged[0].error)
    before = status.jobs[0]
    scheduled_at = None if tick is None else read_time_or_date(tick, "--for", before.tz)
    if not before.has_runner:
        warn(f"No live runner declares {job!r}, so the run waits for one.")
    elif before.state in ("running", "silent", "retrying"):
        warn(f"{job!r} is {before.state}, so the new run waits for that one to end.")
    elif before.held_until:
        warn(f"The store lost data, so {job!r} is held until {clock(before.held_until, before.tz)}.")
    triggered = app.trigger(job, wait=wait, scheduled_at=scheduled_at, force=force)
    result = triggered.result
    if as_json:
        say_json(triggered)
    elif result is None:
        say(styled(f"Triggered {job} for {exact(triggered.scheduled_at)}."))
    else:
        outcome = f"{styled(result.status, result.status)} after {span(result.duration)}, on attempt {result.attempt}"
        say(f"{styled(job)}: {outcome}.", *(wrapped(result.error, "  ") if result.error else ()))
    if result and result.status != "ok":
        raise typer.Exit(1)


@commands.command()
def abort(
    job: Job,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Given to the job, and kept.")] = "aborted on request",
    as_json: Json = False,
    url: Url = None,
    namespace: Namespace = None,
    target: AppTarget = None,
) -> None:
    """Stop a job's present run. It is not retried."""
    steered = open_app(target, url, namespace).abort(job, reason)
    if steered.job.running:
        message = f"Asked {job} to stop." if steered.changed else f"{job} has already been asked to stop."
    else:
        message = f"Aborted {job}, which was waiting to retry." if steered.changed else f"{job} is not running."
    report(steered, as_json, message)


@commands.command()
def pause(
    job: Job, as_json: Json = False, url: Url = None, namespace: Namespace = None, target: AppTarget = None
) -> None:
    """Skip a job's ticks until it is resumed."""
    steered = open_app(target, url, namespace).pause(job)
    messages = [f"Paused {job}." if steered.changed else f"{job} is already paused."]
    if steered.job.running:
        messages.append(f"Its present attempt goes on. To stop it: {command('abort', job)}")
    report(steered, as_json, *messages, f"To resume it: {command('resume', job)}")


@commands.command()
def resume(
    job: Job, as_json: Json = False, url: Url = None, namespace: Namespace = None, target: AppTarget = None
) -> None:
    """Let a paused job run again, from its next tick."""
    steered = open_app(target, url, namespace).resume(job)
    message = f"Resumed {job}." if steered.changed else f"{job} is not paused."
    if upcoming := steered.job.next_run_at:
        message += f" Next run: {clock(upcoming, steered.job.tz)}."
    report(steered, as_json, message)


@commands.command()
def retire(
    name: Annotated[str, typer.Argument(metavar="APP", help="As `status` names it.")],
    as_json: Json = False,
    url: Url = None,
    namespace: Namespace = None,
    target: AppTarget = None,
) -> None:
    """Say that an app has left the namespace for good."""
    dropped = open_app(target, url, namespace).retire(name)
    report(
        {"dropped": dropped}, as_json, f"Retired {name}. Jobs that now count as dropped: {some_of(dropped) or 'none'}."
    )
