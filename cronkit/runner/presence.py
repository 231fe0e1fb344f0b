"""This runner's entry in the roster, and what it knows of the others."""

import logging
import os
import socket
import time
from zlib import crc32

from msgspec.structs import replace

from cronkit.durations import SECOND, format_ms
from cronkit.ledger.layout import RUNNERS, digest
from cronkit.ledger.notices import Notice
from cronkit.ledger.roster import SILENCE, Runner, declared_key, read_runners, runner_key
from cronkit.ledger.rows import encode, new_row
from cronkit.runner.clock import uptime
from cronkit.runner.link import Link
from cronkit.stores import Row, Stamp, Store, Write

log = logging.getLogger("cronkit")

_SKEW_WORTH_A_WORD = 2 * SECOND
_LABELS = ((RUNNERS, 0),)


class Presence:
    def __init__(self, store: Store, app: str, *, shares_work: bool) -> None:
        host, pid = socket.gethostname(), os.getpid()
        self.id = f"{host[:100]}:{pid}:{os.urandom(3).hex()}"
        self.me = Runner(self.id, host, pid, app, 0, 0, "", [], draining=not shares_work)
        self.newer: list[Runner] = []
        """The live runners that started after this one."""
        self.elders: set[str] = set()
        """The live runners of this app that started before this one, and declare other jobs."""
        self.share = (0, 1)
        """This runner's rank among its replicas, and their number."""
        self.roster_is_stale = True
        self.beat_is_due = True
        self._store = store
        self._keys = [runner_key(self.id), declared_key(self.id)]
        self._row: Row | None = None
        """None while the entry needs to be written in full."""
        self._job_names = encode([])
        self._alone = True
        self._born = uptime()
        self._skew = 0.0

    def declare(self, jobs: list[str], handlers: list[str]) -> None:
        self._job_names = encode(sorted(jobs))
        self.me.jobs_digest, self.me.handlers = digest(self._job_names), sorted(handlers)
        self.renew_in_full()

    def drain(self) -> None:
        self.me.draining = True
        self.renew_in_full()

    def renew_in_full(self) -> None:
        self._row, self.beat_is_due, self.roster_is_stale = None, True, True

    def sign_in(self) -> Stamp:
        """For probing threads, so it leaves the state that the coordinator works on alone."""
        stamp, (old,) = self._store.read(self._keys[:1])
        self.me.started = self.me.started or int(stamp.now - (uptime() - self._born))
        # Only a beat makes the runner live, because only that also says which jobs it declares.
        new = new_row(old.key, old.body, _LABELS) if old else self._entry(int(stamp.now) - SILENCE)
        self._store.swap([Write(new.key, old, new)])
        return stamp

    def beat(self, link: Link) -> None:
        if self._row is None:
            old = link.read(self._keys)
            new = [self._entry(link.clock.now()), new_row(self._keys[1], self._job_names)]
            writes = [Write(row.key, before, row) for before, row in zip(old, new, strict=True)]
            refused = link.swap(writes, self._notice(), atomic=True)
        else:
            writes = [Write(self._keys[0], self._row, self._entry(link.clock.now()))]
            refused = link.swap(writes)
        self._row, self.beat_is_due = None if refused else writes[0].new, bool(refused)
        self.roster_is_stale |= not self._alone
        if link.clock.is_real:
            self._report_skew(time.time() * SECOND - link.clock.now())

    def sign_off(self, link: Link) -> None:
        rows = link.read(self._keys)
        link.close()
        if writes := [Write(row.key, row, None) for row in rows if row]:
            self._store.swap(writes, notice=self._notice())

    def read_roster(self, now: int) -> None:
        me = self.me
        others = [runner for runner in read_runners(self._store) if runner.id != me.id and runner.is_live(now)]
        self.roster_is_stale, self._alone = False, not others
        self.newer = [runner for runner in others if (runner.started, runner.id) > (me.started, me.id)]
        self.elders = {
            r.id for r in others if r.app == me.app and r.jobs_digest != me.jobs_digest and r not in self.newer
        }
        peers = [
            r.id for r in others if (r.jobs_digest, r.handlers, r.draining) == (me.jobs_digest, me.handlers, False)
        ]
        self.share = (0, 1) if me.draining else (sum(p < me.id for p in peers), len(peers) + 1)

    def is_my_share(self, key: str) -> bool:
        """Replicas try their own share first, so that they split a burst. Nothing but speed depends on it."""
        rank, count = self.share
        return count == 1 or crc32(key.encode()) % count == rank

    def _entry(self, now: int) -> Row:
        return new_row(self._keys[0], encode(replace(self.me, seen=now)), _LABELS)

    def _notice(self) -> bytes:
        return encode(Notice(self.id, roster=True))

    def _report_skew(self, skew: float) -> None:
        if abs(skew - self._skew) > _SKEW_WORTH_A_WORD:
            self._skew = skew
            amount, side = format_ms(round(abs(skew) / SECOND) * SECOND), "ahead of" if skew > 0 else "behind"
            log.warning("Clock skew: this machine is %s %s the store. The store's clock decides.", amount, side)
