"""Tables that cut nothing off. rich's would take seconds over 10,000 rows."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cronkit.cli.output import styled, terminal_width
from cronkit.text import printable

Cell = str | tuple[str, str | None]
"""Text, or text and its tone."""

_GAP = 2
_NOTE_INDENT = "  "


class Line(NamedTuple):
    cells: Sequence[Cell]
    """Those that are missing at the end are empty."""
    notes: Sequence[Cell] = ()
    """Under the row in a terminal. Through a pipe they end the row, so that grep finds them together."""


def table(headings: Sequence[str], lines: Sequence[Line]) -> list[str]:
    room = terminal_width()
    lines = [Line([(heading, "quiet") for heading in headings]), *lines]
    rows = [[_measured(cell) for cell in line.cells] + [("", 0)] * (len(headings) - len(line.cells)) for line in lines]
    widths = _fit([{size for _, size in column} for column in zip(*rows, strict=True)], room)
    output: list[str] = []
    for row, line in zip(rows, lines, strict=True):
        *before, last = _lay_out(row, widths)
        if room is None:
            output.append((last + "; ".join(_measured(note)[0] for note in line.notes)).rstrip())
        else:
            output += [part.rstrip() for part in (*before, last) if part.strip()]
            output += [part for note in line.notes for part in wrapped(note, _NOTE_INDENT)]
    return output


def fields(pairs: Sequence[tuple[str, Cell | None]]) -> list[str]:
    """Labelled values, one under another. Those that are None are left out."""
    shown = [(label, value) for label, value in pairs if value is not None]
    indent = " " * (max(len(label) for label, _ in shown) + _GAP)
    output: list[str] = []
    for label, value in shown:
        first, *rest = wrapped(value, indent)
        output += [styled(label, "quiet") + first[len(label) :], *rest]
    return output


def wrapped(cell: Cell, indent: str = "") -> list[str]:
    """Text over as many lines as it needs. One with the tone "command" stays whole, so that it can be copied."""
    text, tone = (cell, None) if isinstance(cell, str) else cell
    room = terminal_width()
    parts = printable(text, lines=True).expandtabs(4).splitlines() or [""]
    if room and tone != "command":
        width = max(room - len(indent), 20)
        parts = [piece for part in parts for piece in textwrap.wrap(part, width, break_on_hyphens=False) or [""]]
    return [indent + styled(part, tone) for part in parts]


def _measured(cell: Cell) -> tuple[str, int]:
    text, tone = (cell, None) if isinstance(cell, str) else cell
    text = printable(text)
    if text.isascii():
        return styled(text, tone), len(text)
    from rich.cells import cell_len

    return styled(text, tone), cell_len(text)


def _fit(sizes: list[set[int]], room: int | None) -> list[int]:
    """Each column's width. While the table is too wide, the widest column gives up on its longest cells."""
    while room and sum(max(column) + _GAP for column in sizes) - _GAP > room:
        if not (shrinkable := [column for column in sizes[:-1] if len(column) > 1]):
            break
        widest = max(shrinkable, key=max)
        widest.remove(max(widest))
    return [max(column) for column in sizes]


def _lay_out(row: list[tuple[str, int]], widths: list[int]) -> Iterator[str]:
    """A cell that outgrows its column is shown whole, and the row goes on below it."""
    line, start = "", 0
    for (text, size), width in zip(row, widths, strict=True):
        start += width + _GAP
        if size > width:
            yield line + text
            line = " " * start
        else:
            line += text + " " * (width + _GAP - size)
    yield line
