"""A runner's connection to its store, through outages and losses of data."""

import logging
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

from cronkit.durations import MINUTE, SECOND
from cronkit.errors import CronkitError
from cronkit.ledger.notices import Notice
from cronkit.ledger.rows import load_as
from cronkit.runner.clock import NEVER, StoreClock, uptime
from cronkit.runner.inbox import Inbox
from cronkit.stores import Page, Place, Row, Stamp, Store, Write

log = logging.getLogger("cronkit")

_PROBE_INTERVAL = 200
_PROBE_PATIENCE = 1500
_MOST_PROBES = 3
_LISTEN_SECONDS = 8
_WRITE_WINDOW = 5 * SECOND
# After each of these, nothing is claimed for a moment, so that holders can first renew, store results or restore.
_QUIET_AFTER_OUTAGE = SECOND
_QUIET_AFTER_CREATION = SECOND // 2
_QUIET_AFTER_LEAP = 5 * SECOND


class Watcher(Protocol):
    """Called on the coordinator's thread, but for `sign_in`."""

    def sign_in(self) -> Stamp:
        """Prove that the store takes writes. Returns its state before that."""

    def catch_up(self) -> None:
        """Changes may have been missed."""

    def cannot_connect(self, error: CronkitError) -> None:
        """The store has not been reached yet. This may raise, to give up."""

    def noticed(self, notice: Notice) -> None: ...
    def data_lost(self, *, emptied: bool) -> None: ...


class Link:
    """While the store is down only probing threads call it, so an outage stalls the coordinator once at most."""

    def __init__(self, store: Store, clock: StoreClock, inbox: Inbox, watcher: Watcher, runner: str) -> None:
        self.store, self.clock = store, clock
        self.up = False
        self.error: CronkitError | None = None
        """Why the store is down."""
        self.quiet_until = 0.0
        self._inbox, self._watcher, self._runner = inbox, watcher, runner
        self._created = self._revision = 0
        self._session = 0
        self._probes = 0
        self._probe_at = 0.0
        self._complained_at = -NEVER

    @property
    def wake_at(self) -> float:
        return NEVER if self.up or self._probes >= (_MOST_PROBES if self.error else 1) else self._probe_at

    def read(self, keys: Sequence[str]) -> list[Row | None]:
        sent = uptime()
        stamp, rows = self.store.read(keys)
        self._observe(stamp, sent, uptime())
        return rows

    def scan(self, label: str, start: Place | None, until: int | None, limit: int) -> Page:
        sent = uptime()
        page = self.store.scan(label, start=start, until=until, limit=limit)
        self._observe(page.stamp, sent, uptime())
        return page

    def swap(
        self, writes: Sequence[Write], notice: bytes | None = None, decided_at: int | None = None, atomic: bool = False
    ) -> dict[str, Row | None]:
        """The store refuses a decision that is ahead of its clock, or that was held up on its way."""
        window = None if decided_at is None else (decided_at, self.clock.now() + _WRITE_WINDOW)
        sent = uptime()
        stamp, refused = self.store.swap(writes, notice=notice, window=window, atomic=atomic)
        self._observe(stamp, sent, uptime())
        return refused

    def may_still_arrive(self, decided_at: int) -> bool:
        return self.clock.now() <= decided_at + 2 * _WRITE_WINDOW

    def _observe(self, stamp: Stamp, sent: float, received: float) -> None:
        if self.clock.observe(stamp.now, sent, received):
            log.warning("The store's clock leapt ahead. Nothing starts until holders have renewed their leases.")
            self.quiet_until = received + _QUIET_AFTER_LEAP
            self._watcher.catch_up()
        emptied = bool(self._created) and stamp.created != self._created
        lost = emptied or stamp.revision < self._revision
        if stamp.created != self._created and self.clock.is_real:
            age = max(stamp.now - stamp.created, 0)
            self.quiet_until = max(self.quiet_until, received + _QUIET_AFTER_CREATION - age)
        self._created, self._revision = stamp.created, stamp.revision
        if lost:
            self._watcher.data_lost(emptied=emptied)

    def failed(self, error: CronkitError) -> None:
        if self._session == 0:
            self._watcher.cannot_connect(error)
        if self.error is None or uptime() - self._complained_at > MINUTE:
            self._complained_at = uptime()
            log.error("%s. Nothing starts until the store is back; retrying.", str(error).rstrip("."))
        self.error, self._probe_at = error, uptime() + _PROBE_INTERVAL
        if self.up:
            self.close()

    def probe(self) -> None:
        """Probes overlap, so that one which hangs does not delay the news that the store is back."""
        if uptime() >= self.wake_at:
            self._probes += 1
            self._probe_at = uptime() + _PROBE_PATIENCE
            threading.Thread(target=self._probe, args=[self._session], name="cronkit-probe", daemon=True).start()

    def _probe(self, session: int) -> None:
        outcome: Callable[[], None]
        try:
            sent = uptime()
            stamp = self._watcher.sign_in()
            outcome = partial(self._connected, stamp, sent, uptime(), self.store.listen(None, 0)[0])
        except CronkitError as error:
            outcome = partial(self.failed, error)
        self._inbox.put(partial(self._probed, session, outcome))

    def _probed(self, session: int, outcome: Callable[[], None]) -> None:
        self._probes -= 1
        if session == self._session:
            outcome()

    def _connected(self, stamp: Stamp, sent: float, received: float, cursor: Any) -> None:
        if self.error:
            log.info("The store is back.")
            self.quiet_until = max(self.quiet_until, uptime() + _QUIET_AFTER_OUTAGE)
        self.up, self.error = True, None
        self._session += 1
        self._observe(stamp, sent, received)
        self._watcher.catch_up()
        threading.Thread(target=self._listen, args=[self._session, cursor], name="cronkit-listen", daemon=True).start()

    def _listen(self, session: int, cursor: Any) -> None:
        while session == self._session:
            try:
                cursor, bodies = self.store.listen(cursor, _LISTEN_SECONDS)
            except CronkitError as error:
                self._inbox.put(partial(self._listen_failed, session, error))
                return
            for notice in [None] if bodies is None else [load_as(Notice, body) for body in bodies]:
                if notice is None:
                    self._inbox.put(self._watcher.catch_up)
                elif notice.sender != self._runner:
                    self._inbox.put(partial(self._watcher.noticed, notice))

    def _listen_failed(self, session: int, error: CronkitError) -> None:
        if session == self._session:
            self.failed(error)

    def close(self) -> None:
        """Disregard the listener and any probes. They end by themselves."""
        self.up = False
        self._session += 1
