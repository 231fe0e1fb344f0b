"""Cuts a zone's timeline into spans in which the wall clock runs evenly. All values are seconds."""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import datetime, tzinfo
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

DAY_SECONDS = 86400
_BLOCK = 256 * DAY_SECONDS


class Span(NamedTuple):
    start: int
    stop: int
    offset: int  # wall time minus Unix time
    skipped: int  # how much wall time the clock jumped over at `start`
    repeated: bool  # whether the clock has shown these times before


def span_at(zone: tzinfo, instant: int) -> Span:
    for span in _spans_in_block(zone, instant // _BLOCK):
        if instant < span.stop:
            break
    return span


def spans_backwards(zone: tzinfo, start: int, stop: int) -> Iterator[Span]:
    """The spans that overlap [start, stop), newest first."""
    while start < stop:
        span = span_at(zone, stop - 1)
        yield span
        stop = span.start


@lru_cache(maxsize=8192)
def _spans_in_block(zone: tzinfo, block: int) -> tuple[Span, ...]:
    start, stop = block * _BLOCK, (block + 1) * _BLOCK
    # A repeat that began just before the block can reach into it.
    jumps = dict(_clock_changes(zone, start - 2 * DAY_SECONDS, stop))
    repeats = [range(instant, instant - jump) for instant, jump in jumps.items() if jump < 0]
    edges = {start, stop, *jumps, *(repeat.stop for repeat in repeats)}
    return tuple(
        Span(left, right, _offset(zone, left), max(jumps.get(left, 0), 0), any(left in repeat for repeat in repeats))
        for left, right in pairwise(sorted(edge for edge in edges if start <= edge <= stop))
    )


def _clock_changes(zone: tzinfo, start: int, stop: int) -> Iterator[tuple[int, int]]:
    """Each change's instant and jump. zoneinfo does not list them, but no zone has had two in a day."""
    probes = [(instant, _offset(zone, instant)) for instant in range(start, stop + 1, DAY_SECONDS)]
    for (left, before), (right, after) in pairwise(probes):
        if before != after:
            yield (
                left + bisect_left(range(left, right), True, key=lambda at: _offset(zone, at) == after),
                after - before,
            )


def _offset(zone: tzinfo, instant: int) -> int:
    offset = datetime.fromtimestamp(instant, zone).utcoffset()
    return int(offset.total_seconds()) if offset else 0
