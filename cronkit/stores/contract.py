"""What cronkit asks of a store: a batched compare-and-swap with an ordered index. It never parses a body."""

from collections.abc import Sequence
from typing import Any, Protocol

from msgspec import Struct

FORMAT = 2
"""The stored format's version, which a new namespace records.

Every call on a namespace that holds a higher one raises `StoreVersionError`. One that holds a lower one keeps it.
"""

BATCH = 500
"""The most keys, writes or rows that one call carries."""

BATCH_BYTES = 2 * 1024 * 1024
"""Callers end a swap's batch, and stores end a reply's page, once its bodies pass this size."""

HISTORY = 100
"""Entries kept for each key; older ones are dropped as new ones arrive."""

Place = tuple[int, str]
"""Where a row stands under a label: its position, then its key in code point order."""


class Row(Struct, gc=False):
    """Keys and labels are case-sensitive text of up to 160 characters, with no control characters."""

    key: str
    version: bytes
    """Eight random bytes from the writer, so a version never recurs, even after the store loses data."""
    body: bytes
    labels: tuple[tuple[str, int], ...] = ()
    """The labels that the row is indexed under, each with its position there (0 to 2**53)."""


class Write(Struct, gc=False):
    """Replace `old` with `new`, provided that the stored version is still `old`'s. None means no row.

    So `Write(key, None, None)` asserts that there is no such row, and is refused if there is one.
    """

    key: str
    old: Row | None
    new: Row | None
    history: Sequence[bytes] = ()
    """Appended in the same step, oldest first. Deleting a row deletes its history."""


class Stamp(Struct, gc=False):
    """The store's state at some moment during the call."""

    now: float
    """The store's own clock, in milliseconds since the Unix epoch."""
    created: int
    """`now` at the namespace's first write, and 0 before it.

    It stays after the last row is deleted, so a change means that data was lost.
    """
    revision: int
    """Rises with every swap that writes. A fall means that data was lost."""


class Page(Struct, gc=False):
    """It may be short, or even empty, with `next` set: only `next` says whether there is more."""

    stamp: Stamp
    rows: list[Row]
    next: Place | None
    """The first place under the label that was not returned, even if it lies beyond `until`."""


class Tally(Struct, gc=False):
    count: int
    first: int
    """The lowest position."""


class Store(Protocol):
    """One namespace of one database.

    A store is safe to share between threads and to use after a fork. Creating one opens no connection, and only
    `swap` creates anything. A call that cannot be served raises `StoreUnavailable` within 5 seconds.

    It may also have `raise_format(revision) -> bool`. That records `FORMAT` if the namespace is at that revision, or
    if that is None, and returns whether it now has it. Without it, an older cronkit is not kept out after a migration.
    """

    @property
    def name(self) -> str:
        """The address, for people to read. It holds no password."""

    def read(self, keys: Sequence[str]) -> tuple[Stamp, list[Row | None]]:
        """The rows with these keys, in order. A damaged row comes back with whatever body it has."""

    def swap(
        self,
        writes: Sequence[Write],
        *,
        notice: bytes | None = None,
        window: tuple[int, int] | None = None,
        atomic: bool = False,
    ) -> tuple[Stamp, dict[str, Row | None]]:
        """Apply writes to distinct keys, durably. Return the current row for each write that was refused.

        All are refused if the store's clock is outside `window` (inclusive), or if `atomic` and any one is.
        If any is applied, `notice` reaches every listener. A swap that may have arrived is never sent again.
        """

    def scan(
        self,
        label: str,
        *,
        start: Place | None = None,
        until: int | None = None,
        limit: int = BATCH,
        reverse: bool = False,
    ) -> Page:
        """Rows under a label in order of place, from `start` to the position `until`, both inclusive.

        With `reverse` the places fall, so `until` is the lower bound.
        """

    def tally(self, prefix: str) -> dict[str, Tally]:
        """Every label in use that starts with `prefix`. The cost does not grow with the number of rows."""

    def history(self, keys: Sequence[str], limit: int = HISTORY) -> list[list[bytes]]:
        """Each key's newest entries, newest first."""

    def listen(self, cursor: Any, timeout: float) -> tuple[Any, list[bytes] | None]:
        """Wait up to `timeout` seconds for notices after `cursor`; return the next cursor and the notices in order.

        With no cursor, return the present one at once. None for the notices means that some may have been missed.
        A broken connection raises and is never silently reopened, because the server may have been replaced.
        """

    def warnings(self) -> list[str]:
        """Server settings that put the guarantees at risk, each with its fix."""

    def close(self) -> None:
        """Release connections. A later call opens new ones."""
