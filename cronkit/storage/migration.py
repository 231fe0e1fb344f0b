"""From format 1 to format 2, which only adds fields and labels. A runner does it before its first write.

Every step can be repeated, and the row that says it is done comes last. So it may be killed, or run by several at once.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from cronkit.durations import SECOND, span
from cronkit.errors import DamagedRecord, MigrationPending
from cronkit.policy.records import Entry, Record
from cronkit.policy.runners import Runner
from cronkit.policy.track_record import note_result
from cronkit.storage.access import scan_all
from cronkit.storage.layout import JOBS, OPEN
from cronkit.storage.rows import Stored, batches, body_size, change, load, load_as, new_row
from cronkit.storage.runners import read_runners
from cronkit.stores import FORMAT, Row, Store, Write

_PROGRESS = "migration:2"
_BEGUN, _DONE = b"begun", b"done"
_NO_REVISION = -1
_TRIES = 20


def migrate(store: Store) -> None:
    """Raises `MigrationPending` for as long as a runner of format 1 may be at work."""
    if (row := store.read([_PROGRESS])[1][0]) and row.body == _DONE:
        return
    raise_format = getattr(store, "raise_format", None)  # A store need not have it.
    has_format = raise_format is not None and raise_format(_NO_REVISION)
    stamp, (row,) = store.read([_PROGRESS])
    if row or (stamp.created and not has_format):
        _refuse_live_runners(store)
        _refuse_leases(store)
        _note(store, _BEGUN)
        # If nothing was written since the look, no runner has just started. A busy store must do without that.
        if raise_format and not any(raise_format(_refuse_live_runners(store)) for _ in range(_TRIES)):
            _refuse_live_runners(store)
            raise_format(None)
        for label in [JOBS, *store.tally(OPEN)]:
            for rows in batches(scan_all(store, label)):
                _convert(store, rows)
    _note(store, _DONE)


def _note(store: Store, progress: bytes) -> None:
    (row,) = store.read([_PROGRESS])[1]
    if row is None or row.body not in (progress, _DONE):
        store.swap([Write(_PROGRESS, row, new_row(_PROGRESS, progress))])


def _refuse_live_runners(store: Store) -> int:
    """Returns the store's revision from before it looked."""
    stamp = store.read([])[0]
    if old := [one for one in read_runners(store) if one.format < FORMAT and one.is_live(stamp.now)]:
        raise _pending(store, f"its older runners have exited: {_listed(old)}")
    return stamp.revision


def _listed(runners: list[Runner]) -> str:
    return ", ".join(f"{one.host} (pid {one.pid})" for one in runners[:5]) + ", ..." * (len(runners) > 5)


def _refuse_leases(store: Store) -> None:
    """A runner that has only been cut off goes on with its attempt, and could not store the result."""
    now, present = store.read([])[0].now, {one.id for one in read_runners(store) if one.format == FORMAT}
    for label in [JOBS, *store.tally(f"{OPEN}running:")]:
        for stored in _readable(scan_all(store, label)):
            if (run := stored.record.run) and run.holder and run.holder not in present and run.until > now:
                left = span((run.until - now) / SECOND)
                raise _pending(store, f"a silent older runner's lease on {stored.record.name!r} has ended, in {left}")


def _pending(store: Store, condition: str) -> MigrationPending:
    return MigrationPending(f"{store.name} was written by an older cronkit, and is upgraded as soon as {condition}.")


def _readable(rows: Iterable[Row | None]) -> Iterator[Stored]:
    for row in filter(None, rows):
        with suppress(DamagedRecord):
            yield load(row)


def _convert(store: Store, rows: Iterable[Row | None]) -> None:
    while found := [one for one in _readable(rows) if one.record.last and not one.record.failures]:
        changes, rows = [], []
        for stored, bodies in zip(found, store.history([one.row.key for one in found]), strict=True):
            record = stored.record
            history = record.task.attempts if record.task else [load_as(Entry, body) for body in reversed(bodies)]
            if (converted := _with_track_record(record, history)) != record:
                changes.append(change(stored.row.key, stored.row, converted))
        for part in batches(changes, body_size):
            rows += store.swap([one.write for one in part])[1].values()


def _with_track_record(record: Record, history: Iterable[Entry | None]) -> Record:
    replay = Record(record.name, record.plan)
    for entry in history:
        # The history also has the late results of attempts that had been given up, which counted for nothing.
        is_late = entry and replay.last and entry.fence <= replay.last.fence and entry.status != "ok"
        if entry and entry.attempt and not is_late:
            note_result(replay, entry)
            replay.failures = replay.failures if replay.failure else 0
    converted = replace(record, earlier_failure=replay.earlier_failure, good_times=replay.good_times)
    return replace(converted, failures=max(replay.failures, 1) if converted.failure else 0)
