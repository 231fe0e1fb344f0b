"""A runner's connection to its store: noticing an outage, reconnecting, and listening for notices."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from cronkit.durations import MINUTE, SECOND
from cronkit.errors import CronkitError, MigrationPending
from cronkit.policy.recovery import QUIET_AFTER_CLOCK_JUMP, QUIET_AFTER_CREATION, QUIET_AFTER_OUTAGE
from cronkit.runner.findings import DataLoss, Findings
from cronkit.runner.inbox import Inbox
from cronkit.runner.store_clock import StoreClock
from cronkit.storage.migration import migrate
from cronkit.storage.notices import Notice
from cronkit.storage.rows import load_as
from cronkit.stores import Page, Place, Row, Stamp, Store, Write
from cronkit.uptime import NEVER, uptime

log = logging.getLogger("cronkit")

FatalErrors = type[CronkitError] | tuple[()]

_RETRY_AFTER_ERROR = 200
_RETRY_AFTER_SILENCE = 1500
_MOST_PROBES = 3
_LISTEN_SECONDS = 8
_WRITE_WINDOW = 5 * SECOND
_SWAPS_TIMED = 10


class ProbeReply(NamedTuple):
    stamp: Stamp
    sent: float
    received: float
    cursor: Any
    """For listening from that moment on."""


class ProbeEnded(NamedTuple):
    session: int
    outcome: ProbeReply | CronkitError


class ListenerFailed(NamedTuple):
    session: int
    error: CronkitError


class NoticesMissed:
    pass


class StoreConnection:
    """While the store is down only probes call it, each on a thread. So an outage stalls the loop once at most."""

    def __init__(
        self, store: Store, clock: StoreClock, inbox: Inbox, findings: Findings, runner: str, fatal: FatalErrors
    ) -> None:
        """`fatal` errors are raised, and not waited out, if the store has never been reached."""
        self.store, self.clock = store, clock
        self.up = False
        self.error: CronkitError | None = None
        """Why the store is down."""
        self.quiet_until = 0.0
        """Nothing may be claimed before this uptime."""
        self.swap_times: deque[float] = deque(maxlen=_SWAPS_TIMED)
        """How long the latest swaps took, oldest first."""
        self._inbox, self._findings, self._runner, self._fatal = inbox, findings, runner, fatal
        self._created = self._revision = 0
        self._session = 0
        """Rises as the connection comes and goes, so that what an earlier thread says can be ignored."""
        self._probes = 0
        self._probe_at = 0.0
        self._logged_at = -NEVER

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
        self._observe(stamp, sent, received := uptime())
        self.swap_times.append(received - sent)
        return refused

    def may_still_arrive(self, decided_at: int) -> bool:
        return self.clock.now() <= decided_at + 2 * _WRITE_WINDOW

    def _observe(self, stamp: Stamp, sent: float, received: float) -> None:
        if self.clock.observe(stamp.now, sent, received):
            log.warning("The store's clock leapt ahead. Nothing starts until holders have renewed their leases.")
            self.quiet_until = received + QUIET_AFTER_CLOCK_JUMP
            self._findings.may_have_missed_changes = True
        if self._created and stamp.created != self._created:
            self._findings.note_data_loss(DataLoss.EMPTIED)
        elif stamp.revision < self._revision:
            self._findings.note_data_loss(DataLoss.WENT_BACK)
        if stamp.created != self._created and self.clock.is_real:
            age = max(stamp.now - stamp.created, 0)
            self.quiet_until = max(self.quiet_until, received + QUIET_AFTER_CREATION - age)
        self._created, self._revision = stamp.created, stamp.revision

    def failed(self, error: CronkitError) -> None:
        if self._session == 0 and isinstance(error, self._fatal):
            raise error
        if self.error is None or uptime() - self._logged_at > MINUTE:
            self._logged_at = uptime()
            if isinstance(error, MigrationPending):
                log.warning("%s This runner waits for that.", error)
            else:
                log.error("%s. Nothing starts until the store is back; retrying.", str(error).rstrip("."))
        self.error, self._probe_at = error, uptime() + _RETRY_AFTER_ERROR
        if self.up:
            self.close()

    def probe(self, test_write: Callable[[], Stamp]) -> None:
        """Try to connect, if it is time to. Probes overlap, so that one which hangs does not delay the next."""
        if uptime() >= self.wake_at:
            self._probes += 1
            self._probe_at = uptime() + _RETRY_AFTER_SILENCE
            args = self._session, test_write
            threading.Thread(target=self._probe, args=args, name="cronkit-probe", daemon=True).start()

    def _probe(self, session: int, test_write: Callable[[], Stamp]) -> None:
        try:
            if session == 0:
                migrate(self.store)
            sent = uptime()
            stamp = test_write()
            self._inbox.put(ProbeEnded(session, ProbeReply(stamp, sent, uptime(), self.store.listen(None, 0)[0])))
        except CronkitError as error:
            self._inbox.put(ProbeEnded(session, error))

    def probe_ended(self, message: ProbeEnded) -> None:
        self._probes -= 1
        if message.session != self._session:
            return
        if isinstance(message.outcome, CronkitError):
            self.failed(message.outcome)
        else:
            self._connected(message.outcome)

    def _connected(self, reply: ProbeReply) -> None:
        if self.error:
            log.info("The store is %s.", "upgraded" if isinstance(self.error, MigrationPending) else "back")
            self.quiet_until = max(self.quiet_until, uptime() + QUIET_AFTER_OUTAGE)
        self.up, self.error = True, None
        self.swap_times.clear()
        self._session += 1
        self._observe(reply.stamp, reply.sent, reply.received)
        self._findings.may_have_missed_changes = True
        args = self._session, reply.cursor
        threading.Thread(target=self._listen, args=args, name="cronkit-listen", daemon=True).start()

    def _listen(self, session: int, cursor: Any) -> None:
        while session == self._session:
            try:
                cursor, bodies = self.store.listen(cursor, _LISTEN_SECONDS)
            except CronkitError as error:
                self._inbox.put(ListenerFailed(session, error))
                return
            for notice in [None] if bodies is None else [load_as(Notice, body) for body in bodies]:
                if notice is None:
                    self._inbox.put(NoticesMissed())
                elif notice.sender != self._runner:
                    self._inbox.put(notice)

    def listener_failed(self, message: ListenerFailed) -> None:
        if message.session == self._session:
            self.failed(message.error)

    def close(self) -> None:
        """Disregard the listener and any probes. They end by themselves."""
        self.up = False
        self._session += 1
