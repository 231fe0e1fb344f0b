"""The `cronkit` command. It is built on `App`'s public calls, and imports what is slow only where it is used."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from cronkit.cli import dashboard, health, history, logs, previews, run, status, steering, tasks
from cronkit.cli.output import say, warn
from cronkit.errors import CronkitError, UsageError

cli = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]})
for group in (run, status, history, logs, health, steering, previews, dashboard):
    cli.add_typer(group.commands)
cli.add_typer(tasks.commands, name="tasks")


@cli.callback(invoke_without_command=True)
def _before_any_command(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False
) -> None:
    """Scheduled work that runs once per tick and never overlaps."""
    if version:
        from importlib import metadata

        say(f"cronkit {metadata.version('cronkit')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        say(context.get_help())
        raise typer.Exit(2)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code."""
    if argv is None:
        atexit.register(gc.freeze)  # Collecting every imported module on the way out takes an eighth of a command.
    args = list(map(_as_typed, sys.argv[1:]) if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return typer.main.get_command(cli).main(args, "cronkit", standalone_mode=False) or 0
    except CronkitError as error:
        warn(_without_passwords(str(error), args))
        return 2 if isinstance(error, UsageError) else 1
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        hint = f" See `{context.command_path} --help`." if context else ""
        message = _without_passwords(error.format_message(), args)
        warn(f"{message}{'' if message.endswith(('.', '?', ')')) else '.'}{hint}")
        return 2


def _as_typed(arg: str) -> str:
    """In the C locale, Python has not decoded a name such as "bilan-été". A path must stay as it is."""
    if arg.isascii() or sys.getfilesystemencoding() != "ascii" or "://" in arg or os.path.exists(arg.partition(":")[0]):
        return arg
    return os.fsencode(arg).decode(errors="surrogateescape")


def _without_passwords(message: str, args: list[str]) -> str:
    """A URL that was typed in the wrong place comes back in the message."""
    from cronkit.stores import redact

    for arg in args:
        if "://" in arg:
            url = arg.partition("=")[2] if arg.startswith("--") else arg
            message = message.replace(url, redact(url))
    return message
