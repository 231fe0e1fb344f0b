"""folder:///path: each namespace is one file, which a swap replaces whole while it holds a lock."""

import fcntl
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from cronkit.errors import StoreUnavailable, StoreVersionError
from cronkit.stores import BATCH, BATCH_BYTES, FORMAT, HISTORY, Page, Place, Row, Stamp, Tally, Write

NOTICES_KEPT = 100


class Header(msgspec.Struct):
    format: int = FORMAT


class Contents(Header):
    created: int = 0
    revision: int = 0
    rows: dict[str, Row] = msgspec.field(default_factory=dict)
    history: dict[str, list[bytes]] = msgspec.field(default_factory=dict)
    notices: list[bytes] = msgspec.field(default_factory=list)
    notices_sent: int = 0

    def stamp(self) -> Stamp:
        return Stamp(time.time() * 1000, self.created, self.revision)

    def apply(self, write: Write) -> None:
        if write.new:
            self.rows[write.key] = write.new
            self.history[write.key] = [*reversed(write.history), *self.history.get(write.key, [])][:HISTORY]
        elif write.old:
            del self.rows[write.key], self.history[write.key]


class FolderStore:
    def __init__(self, url: str, namespace: str) -> None:
        self.name = url
        # In hexadecimal, because namespaces are case-sensitive and some file systems are not.
        self._path = Path(url.removeprefix("folder://"), namespace.encode().hex()).absolute()

    def read(self, keys: Sequence[str]) -> tuple[Stamp, list[Row | None]]:
        contents = self._load()
        return contents.stamp(), [contents.rows.get(key) for key in keys]

    def swap(
        self,
        writes: Sequence[Write],
        *,
        notice: bytes | None = None,
        window: tuple[int, int] | None = None,
        atomic: bool = False,
    ) -> tuple[Stamp, dict[str, Row | None]]:
        with self._locked() as folder:
            contents = self._load()
            now = contents.stamp().now
            current = {write.key: contents.rows.get(write.key) for write in writes}
            applied = [write for write in writes if version(write.old) == version(current[write.key])]
            if not applied or (atomic and len(applied) < len(writes)) or (window and not window[0] <= now <= window[1]):
                return contents.stamp(), current
            for write in applied:
                contents.apply(write)
                del current[write.key]
            contents.created = contents.created or int(now)
            contents.revision += 1
            if notice is not None:
                contents.notices = [*contents.notices, notice][-NOTICES_KEPT:]
                contents.notices_sent += 1
            self._save(contents, folder)
            return contents.stamp(), current

    def scan(
        self,
        label: str,
        *,
        start: Place | None = None,
        until: int | None = None,
        limit: int = BATCH,
        reverse: bool = False,
    ) -> Page:
        contents = self._load()
        places = [
            (position, row.key) for row in contents.rows.values() for name, position in row.labels if name == label
        ]
        rows: list[Row] = []
        size = 0
        for place in sorted(places, reverse=reverse):
            if start and (place > start if reverse else place < start):
                continue
            beyond = until is not None and (place[0] < until if reverse else place[0] > until)
            if beyond or len(rows) == limit or size > BATCH_BYTES:
                return Page(contents.stamp(), rows, place)
            rows.append(contents.rows[place[1]])
            size += len(rows[-1].body)
        return Page(contents.stamp(), rows, None)

    def tally(self, prefix: str) -> dict[str, Tally]:
        positions: dict[str, list[int]] = {}
        for row in self._load().rows.values():
            for label, position in row.labels:
                positions.setdefault(label, []).append(position)
        return {label: Tally(len(found), min(found)) for label, found in positions.items() if label.startswith(prefix)}

    def history(self, keys: Sequence[str], limit: int = HISTORY) -> list[list[bytes]]:
        contents = self._load()
        return [contents.history.get(key, [])[:limit] for key in keys]

    def listen(self, cursor: tuple[int, int] | None, timeout: float) -> tuple[tuple[int, int], list[bytes] | None]:
        end = time.monotonic() + timeout
        while True:
            contents = self._load()
            present = contents.created, contents.notices_sent
            created, heard = cursor or present
            unheard = contents.notices_sent - heard
            if created not in (0, contents.created) or not 0 <= unheard <= NOTICES_KEPT:
                return present, None
            if unheard:
                return present, contents.notices[-unheard:]
            if cursor is None or time.monotonic() >= end:
                return present, []
            time.sleep(0.02)

    def warnings(self) -> list[str]:
        self._load()  # Refuses a newer format.
        return []

    def raise_format(self, revision: int | None) -> bool:
        with self._locked() as folder:
            contents = self._load()
            if contents.format < FORMAT and revision in (None, contents.revision):
                contents.format = FORMAT
                self._save(contents, folder)
            return contents.format == FORMAT

    def close(self) -> None:
        """Nothing stays open between calls."""

    def _load(self) -> Contents:
        try:
            data = self._path.read_bytes()
            if msgspec.msgpack.decode(data, type=Header).format > FORMAT:
                raise StoreVersionError(f"{self.name} was written by a newer cronkit. Upgrade cronkit.")
            return msgspec.msgpack.decode(data, type=Contents)
        except FileNotFoundError:
            return Contents()
        except (OSError, msgspec.DecodeError) as error:
            raise StoreUnavailable(f"Cannot read {self.name}: {error}") from error

    def _save(self, contents: Contents, folder: int) -> None:
        # Readers need no lock: a rename shows them the old file or the new one.
        draft = self._path.with_suffix(".draft")
        with draft.open("wb") as file:
            file.write(msgspec.msgpack.encode(contents))
            file.flush()
            os.fsync(file)
        draft.replace(self._path)
        os.fsync(folder)

    @contextmanager
    def _locked(self) -> Iterator[int]:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            folder = os.open(self._path.parent, os.O_RDONLY)
            try:
                lock(folder)
                yield folder
            finally:
                fcntl.flock(folder, fcntl.LOCK_UN)  # Closing would not release it if another thread had forked.
                os.close(folder)
        except OSError as error:
            raise StoreUnavailable(f"Cannot write to {self.name}: {error}") from error


def lock(descriptor: int) -> None:
    end = time.monotonic() + 4
    while time.monotonic() < end:
        try:
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.002)
    raise TimeoutError("another process holds the lock")


def version(row: Row | None) -> bytes | None:
    return row.version if row else None
