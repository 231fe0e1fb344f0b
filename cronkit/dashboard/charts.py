"""Where a chart's shapes go, in percentages of its box, so that it fits any width."""

from datetime import datetime, timedelta
from statistics import median
from typing import NamedTuple

from cronkit.client.results import Attempt, Running

_FEWEST_COLUMNS = 24
_SHORTEST_TIMELINE = timedelta(seconds=10)
_LOWEST_BAR = 1.5


class Shape(NamedTuple):
    entry: Attempt | None
    """None for the attempt that is running."""
    x: float
    width: float
    height: float = 0


class Timeline(NamedTuple):
    shapes: list[Shape]
    start: datetime
    middle: datetime


class Durations(NamedTuple):
    shapes: list[Shape]
    longest: float
    median: float


def timeline(history: list[Attempt], running: Running | None, now: datetime) -> Timeline | None:
    periods: list[tuple[Attempt | None, datetime, datetime]]
    periods = [(entry, entry.started_at, entry.finished_at) for entry in reversed(history)]
    if running:
        periods.append((None, running.started_at, now))
    if not periods:
        return None
    length = max(now - min(began for _, began, _ in periods), _SHORTEST_TIMELINE)

    def place(instant: datetime) -> float:
        return min(100 - (now - instant) / length * 100, 100)

    # SVG draws no outline for a shape of no width.
    shapes = [
        Shape(entry, round(place(began), 2), round(max(place(ended) - place(began), 0.01), 2))
        for entry, began, ended in periods
    ]
    return Timeline(shapes, now - length, now - length / 2)


def durations(history: list[Attempt]) -> Durations | None:
    attempts = [entry for entry in reversed(history) if entry.attempt]
    if not attempts:
        return None
    longest = max(entry.duration for entry in attempts)
    column = 100 / max(len(attempts), _FEWEST_COLUMNS)
    shapes = [
        Shape(
            entry,
            x=round(100 - (len(attempts) - index - 0.15) * column, 2),
            width=round(column * 0.7, 2),
            height=round(max(entry.duration / (longest or 1) * 100, _LOWEST_BAR), 2),
        )
        for index, entry in enumerate(attempts)
    ]
    return Durations(shapes, longest, median(entry.duration for entry in attempts))
