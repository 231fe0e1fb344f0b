"""Users' text, made safe to show or to paste into a shell."""

import shlex
from collections.abc import Sequence
from datetime import UTC, datetime

_MOST_NAMED = 5


def printable(text: str, *, lines: bool = False) -> str:
    """Spell out control and escape codes, so that a terminal shows them. `lines` keeps line breaks and tabs."""
    if text.isprintable():
        return text
    kept = "\n\t" if lines else ""
    return "".join(char if char.isprintable() or char in kept else ascii(char)[1:-1] for char in text)


def exact(instant: datetime) -> str:
    """Text that the command line reads back as the same instant."""
    precision = "milliseconds" if instant.microsecond else "seconds"
    return instant.astimezone(UTC).isoformat(timespec=precision).replace("+00:00", "Z")


def command(verb: str, name: str, *options: str) -> str:
    """A command about a job or a task that can be pasted into a shell."""
    words = [*options, "--", name] if name.startswith("-") else [name, *options]
    return f"cronkit {verb} {shlex.join(words)}"


def rerun_job_command(name: str, tick: datetime) -> str:
    return command("trigger", name, "--for", exact(tick))


def retry_task_command(id: str) -> str:
    return command("tasks retry", id)


def some_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def clash_in_words(first: str, second: str, names: Sequence[str]) -> str:
    if first == second:
        return (
            f"Two versions of {first!r} have long been live together, and declare {some_of(names)} differently. The "
            "older keeps them. Stop its runners or, if it is another app, give each its own namespace."
        )
    return (
        f"Two apps in one namespace both declare {some_of(names)}. {first!r} was there first and keeps them, so "
        f"{second!r} does not run them. Give each app its own namespace, with CRONKIT_NAMESPACE or App(namespace=...). "
        f"If the first is gone for good, run: {command('retire', first)}"
    )
