"""Writing to a terminal or a pipe. Users' text goes through `styled` or `warn`, which spell out control codes."""

import os
import shutil
import sys

import typer

from cronkit.text import printable

_COLOURS = {
    "ok": "green",
    "running": "cyan",
    **dict.fromkeys(["retrying", "paused", "inactive", "aborted", "skipped", "missed", "expired", "warning"], "yellow"),
    **dict.fromkeys(["failed", "timed_out", "lost", "interrupted", "damaged", "silent"], "red"),
}


def terminal_width() -> int | None:
    """None through a pipe, where lines are never broken."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def styled(text: str, tone: str | None = None) -> str:
    """`tone` is a state, a status, "warning", "quiet" or "strong". Any other is plain."""
    text = printable(text)
    if tone is None or not text or not _wants_colour():
        return text
    return typer.style(text, fg=_COLOURS.get(tone), dim=tone == "quiet" or None, bold=tone == "strong" or None)


def _wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def say(*lines: str) -> bool:
    """Print lines. False if the reader has gone, which changes no exit code."""
    try:
        sys.stdout.write("".join(line + "\n" for line in lines))
        sys.stdout.flush()
    except BrokenPipeError:
        with open(os.devnull, "w") as nowhere:  # Python flushes once more as it exits.
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        return False
    return True


def say_json(result: object, *, indent: int = 2) -> bool:
    import msgspec

    text = msgspec.json.format(msgspec.json.encode(result), indent=indent).decode()
    if not text.isascii() or "\x7f" in text:  # Escapes suit every encoding, and hide no control codes.
        import json

        text = json.dumps(json.loads(text), indent=indent or None)
    return say(text)


def report(result: object, as_json: bool, *messages: str) -> None:
    if as_json:
        say_json(result)
    else:
        say(*map(styled, messages))


def warn(message: str) -> None:
    typer.echo(f"cronkit: {printable(message.rstrip(), lines=True)}", err=True)
