"""What a job's last attempts printed. It is kept in a row of its own, so a job that prints nothing has none."""

from collections.abc import Iterable

from msgspec import Struct

from cronkit.storage.rows import load_as
from cronkit.stores import Row

MOST_ATTEMPTS = 10
MOST_CHARACTERS = 128_000


class Text(Struct, array_like=True):
    """The two ends of an attempt's output."""

    head: str = ""
    omitted: int = 0
    tail: str = ""


class AttemptOutput(Struct, array_like=True):
    fence: int
    tick: int
    attempt: int
    text: Text


def outputs_in(row: Row | None) -> list[AttemptOutput]:
    """Newest first."""
    return (load_as(list[AttemptOutput], row.body) or []) if row else []


def merge(stored: list[AttemptOutput], new: Iterable[AttemptOutput]) -> list[AttemptOutput]:
    by_fence = {one.fence: one for one in (*stored, *new)}
    kept, size = [], 0
    for fence in sorted(by_fence, reverse=True)[:MOST_ATTEMPTS]:
        one = by_fence[fence]
        size += len(one.text.head) + len(one.text.tail)
        if size > MOST_CHARACTERS:
            break
        kept.append(one)
    return kept
