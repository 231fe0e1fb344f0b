"""This runner's entry in the store, by which others know that it is live and what it declares."""

import logging
import os
import socket
import time

from msgspec.structs import replace

from cronkit.durations import SECOND, format_ms
from cronkit.policy.runners import RUNNER_TIMEOUT, Runner
from cronkit.runner.state.connection import StoreConnection
from cronkit.storage.layout import RUNNERS, digest
from cronkit.storage.notices import Notice
from cronkit.storage.rows import encode, new_row
from cronkit.storage.runners import declared_key, runner_key
from cronkit.stores import FORMAT, Row, Stamp, Write
from cronkit.uptime import uptime

log = logging.getLogger("cronkit")

HEARTBEAT_INTERVAL = 4 * SECOND
_SKEW_TO_WARN_OF = 2 * SECOND
_LABELS = ((RUNNERS, 0),)


def new_runner(app: str, *, once: bool) -> Runner:
    host, pid = socket.gethostname(), os.getpid()
    return Runner(f"{host[:100]}:{pid}:{os.urandom(3).hex()}", host, pid, app, 0, 0, "", [], once, FORMAT, once)


class Heartbeat:
    def __init__(self, connection: StoreConnection, me: Runner) -> None:
        self.me = me
        self.is_due = True
        self.names: set[str] = set()
        """The jobs and handlers that it takes."""
        self._connection = connection
        self._keys = [runner_key(me.id), declared_key(me.id)]
        self._row: Row | None = None
        """None while the entry needs to be written in full."""
        self._job_names = encode([])
        self._born = uptime()
        self._skew = 0.0

    def declare(self, jobs: list[str], handlers: list[str]) -> None:
        self.names.clear()
        self.names.update(jobs, handlers)
        self._job_names = encode(sorted(jobs))
        self.me.jobs_digest, self.me.handlers = digest(self._job_names), sorted(handlers)
        self.request(in_full=True)

    def mark_draining(self) -> None:
        self.me.draining = True
        self.request(in_full=True)

    def request(self, *, in_full: bool = False) -> None:
        """`in_full` also writes the names of the jobs, and tells the other runners."""
        self.is_due = True
        if in_full:
            self._row = None

    def test_write(self) -> Stamp:
        """Prove that the store takes writes, and return its state before that. It is called on a probe's thread."""
        store = self._connection.store
        stamp, (old,) = store.read(self._keys[:1])
        self.me.started = self.me.started or int(stamp.now - (uptime() - self._born))
        # Only `send` makes the runner live, because only that also says which jobs it declares.
        new = new_row(old.key, old.body, _LABELS) if old else self._entry(int(stamp.now) - RUNNER_TIMEOUT)
        store.swap([Write(new.key, old, new)])
        return stamp

    def send(self) -> bool:
        """Returns whether the entry was written in full."""
        connection, clock = self._connection, self._connection.clock
        if in_full := self._row is None:
            old = connection.read(self._keys)
            new = [self._entry(clock.now()), new_row(self._keys[1], self._job_names)]
            writes = [Write(row.key, before, row) for before, row in zip(old, new, strict=True)]
            refused = connection.swap(writes, self._notice(), atomic=True)
        else:
            writes = [Write(self._keys[0], self._row, self._entry(clock.now()))]
            refused = connection.swap(writes)
        self._row, self.is_due = None if refused else writes[0].new, bool(refused)
        if clock.is_real:
            self._warn_of_skew(time.time() * SECOND - clock.now())
        return in_full

    def sign_off(self) -> None:
        """Its entry gives way to one that all like it share, which says when the last of them exited.

        The connection is closed first, so that the notice of this ends the wait of its listener.
        """
        me = self.me
        shared = "exited:" + digest(me.version, me.jobs_digest, me.handlers, me.once)
        entry = replace(me, id=shared, seen=self._connection.clock.now(), has_exited=True)
        new = [new_row(runner_key(shared), encode(entry), _LABELS), new_row(declared_key(shared), self._job_names)]
        keys = [*(row.key for row in new), *self._keys]
        old = self._connection.read(keys)
        self._connection.close()
        self._connection.store.swap(list(map(Write, keys, old, [*new, None, None])), notice=self._notice())

    def _entry(self, now: int) -> Row:
        return new_row(self._keys[0], encode(replace(self.me, seen=now)), _LABELS)

    def _notice(self) -> bytes:
        return encode(Notice(self.me.id, runners_changed=True))

    def _warn_of_skew(self, skew: float) -> None:
        if abs(skew - self._skew) > _SKEW_TO_WARN_OF:
            self._skew = skew
            amount, side = format_ms(round(abs(skew) / SECOND) * SECOND), "ahead of" if skew > 0 else "behind"
            log.warning("Clock skew: this machine is %s %s the store. The store's clock decides.", amount, side)
