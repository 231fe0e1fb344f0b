"""The loop that joins the store, the policy and the workers. It runs no user code, on one thread."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from cronkit.durations import HOUR, MINUTE, SECOND
from cronkit.errors import CronkitError
from cronkit.ledger.layout import JOB
from cronkit.ledger.notices import Notice
from cronkit.policy.records import Record
from cronkit.runner import housekeeping
from cronkit.runner.backlog import Backlog
from cronkit.runner.book import Book
from cronkit.runner.clock import NEVER, StoreClock, uptime
from cronkit.runner.deploys import Deploys
from cronkit.runner.health import HealthFile
from cronkit.runner.inbox import Inbox
from cronkit.runner.leases import Leases
from cronkit.runner.link import Link
from cronkit.runner.messages import Done, Duty, FromWorker, Halt, Manifest, Output, Progress, Ready, Refusal, Warn
from cronkit.runner.pool import Pool
from cronkit.runner.presence import Presence
from cronkit.runner.recovery import Recovery
from cronkit.runner.relay import HookRelay
from cronkit.runner.reports import Observer, Reports
from cronkit.runner.scribe import Scribe
from cronkit.runner.supervisor import Supervisor
from cronkit.runner.timetable import Timetable
from cronkit.runner.workers import Worker
from cronkit.stores import Stamp, Store

log = logging.getLogger("cronkit")

PULSE = 4 * SECOND
_WORKERS_AHEAD = 30 * SECOND
_REPORT_INTERVAL = 100
_LONGEST_RUSH = 2 * SECOND
_RUSH_PATIENCE = 50


class Coordinator:
    def __init__(
        self,
        store: Store,
        manifest: Manifest,
        pool: Pool,
        inbox: Inbox,
        observers: Iterable[Observer],
        *,
        concurrency: int = 1000,
        only: Iterable[str] = (),
        once: bool = False,
        clock: StoreClock | None = None,
    ) -> None:
        self.pool, self.inbox, self.clock = pool, inbox, clock or StoreClock()
        self.presence = presence = Presence(store, manifest.app, shares_work=not once)
        self.link = link = Link(store, self.clock, inbox, self, presence.id)
        self.relay = HookRelay(pool, manifest.hooks)
        self.reports = Reports([self.relay, *observers])
        self.book = book = Book(link, presence.id, self.reports, self)
        self.supervisor = Supervisor(pool, self.clock, book.ended)
        self.leases = Leases(book, self.supervisor, self.clock, self.reports, self)
        self.timetable = Timetable(book, self.leases, pool, presence)
        self.backlog = Backlog(link, book, self.leases, self.supervisor, pool, presence)
        self._deploys = Deploys(store, book, self.timetable, presence, MINUTE if once else 0)
        self._recovery = Recovery(link, book, self.timetable, presence.id)
        self.scribe = Scribe(link)
        self.health = HealthFile(store.name, manifest.namespace)
        self.pulses: list[Callable[[], None]] = [] if once else [self.health.pulse]
        """Called every few seconds, for as long as the loop turns."""
        self.cutoff = NEVER
        """Nothing that falls due after this is claimed."""
        self.gives_up_on: type[CronkitError] | tuple[()] = ()
        """Errors that are raised, not waited out, if the store has never been reached."""
        self.is_idle = False
        """The last turn found the store up and nothing to do in it."""
        self._concurrency = concurrency
        self._pulse_at = self._rush_began = self._last_claim = 0.0
        self._tidy_at = 0
        self._names = {duty.name for duty in manifest.duties}
        self._settled_in = False
        self._chores: Iterator[None] | None = None
        chosen = set(only)
        self.declare([duty for duty in manifest.duties if not chosen or duty.name in chosen])

    def declare(self, duties: list[Duty]) -> None:
        for duty in duties:
            self._names.add(duty.name)
            if duty.plan:
                self.timetable.add(duty, duty.plan)
            else:
                self.backlog.add(duty)
        self._publish_duties()

    def _publish_duties(self) -> None:
        self.presence.declare([job.duty.name for job in self.timetable.jobs.values()], list(self.backlog.queues))

    def turn(self, until: float = NEVER) -> None:
        """Do the most urgent piece of work. If there is none, sleep, until the uptime `until` at the latest."""
        self.inbox.serve(min(self.work(), until))

    def work(self) -> float:
        """Do the most urgent piece of work, and return the uptime at which there will be more."""
        self.supervisor.enforce()
        local, now, blocked = uptime(), self.clock.now(), Counter[str]()
        if local >= self._pulse_at:
            self._pulse(local)
        busy = self.is_idle = False
        if self.link.up:
            try:
                busy = self._keep_records() or self._start_and_save(local, now, blocked)
                self.is_idle = not busy and local >= self.link.quiet_until
            except CronkitError as error:
                self.link.failed(error)
        else:
            self.link.probe()
        rushing = self._is_rushing(now)
        if not rushing and (not busy or local - self.reports.flushed_at > _REPORT_INTERVAL):
            self.reports.flush()
        if busy and not blocked:
            return 0
        if self.cutoff == NEVER:
            self.pool.expect(self.timetable.expected(now + _WORKERS_AHEAD) | self.backlog.expected())
        self.pool.tend(blocked)
        return 0 if busy else self._next_work(local, now, rushing)

    def _next_work(self, local: float, now: int, rushing: bool) -> float:
        times = [self._pulse_at, self.supervisor.wake_at, self.pool.wake_at, self.link.wake_at]
        if self.link.up:
            due = min(self.timetable.first_after(now), self.backlog.first_after(now))
            times += [self.leases.renew_at, self.clock.surely_after(due)]
        if local < self.link.quiet_until:
            times.append(self.link.quiet_until)
        if rushing:
            times.append(self._last_claim + _RUSH_PATIENCE)
        elif self.link.up:
            times.append(self.scribe.save_at)
        return min(times)

    def _pulse(self, local: float) -> None:
        self._pulse_at = local + PULSE
        self.presence.beat_is_due = self.backlog.is_stale = True
        self.book.refresh_doubts()
        for pulse in self.pulses:
            pulse()

    def _keep_records(self) -> bool:
        """Work that comes before any claim."""
        if self.book.restoring:
            self._recovery.restore()
        elif uptime() >= self.leases.renew_at:
            self.leases.renew()
        elif self.presence.beat_is_due:
            self.presence.beat(self.link)
        elif self.presence.roster_is_stale:
            if self.presence.read_roster(self.clock.now()):
                for key, stored in list(self.book.records.items()):
                    self.changed(key, stored.record)
            self._deploys.judge()
        elif self._deploys.new or self._deploys.winning:
            self._deploys.write(self.clock.now())
        else:
            return False
        return True

    def _start_and_save(self, local: float, now: int, blocked: Counter[str]) -> bool:
        book, running = self.book, len(self.supervisor.attempts)
        due_by = int(min(now, self.cutoff)) if local >= self.link.quiet_until else -1
        # Jobs do not count tasks against the limit, so that a backlog never delays them.
        if self.timetable.claim(
            now, due_by, self._concurrency - running + self.supervisor.tasks_running.total(), blocked
        ):
            if local - self._last_claim > _RUSH_PATIENCE:
                self._rush_began = local
            self._last_claim = uptime()
            busy = True
        else:
            busy = False
        if book.stale and not (busy and self._is_rushing(now)):
            book.refresh()
            return True
        if self._is_rushing(now):
            return busy
        if self.backlog.is_stale:
            self.backlog.refresh()
        busy |= self.backlog.claim(now, due_by, self._concurrency - len(self.supervisor.attempts), blocked)
        if local >= self.scribe.save_at:
            self.scribe.save()
            busy = True
        if book.unsaved:
            book.save()
            busy = True
        if not busy and self.timetable.unprepared:
            self.timetable.prepare(now)
            busy = True
        return self._do_chore(now) or busy

    def _is_rushing(self, now: int) -> bool:
        """While a burst is being started, results, logs and chores wait, though never for long."""
        local = uptime()
        return (
            local < self._last_claim + _RUSH_PATIENCE
            and local < self._rush_began + min(_LONGEST_RUSH, self.timetable.shortest_lease / 5)
            and self.timetable.first() <= min(now, self.cutoff)
        )

    def _do_chore(self, now: int) -> bool:
        if self._chores is None and now >= self._tidy_at and self.cutoff >= 0:
            self._tidy_at, self._chores = now + HOUR, chain(self._settle_in(), housekeeping.tidy(self.link.store, now))
        if (chores := self._chores) is None:
            return False
        self._chores = None
        for _ in chores:
            self._chores = chores
            break
        return True

    def _settle_in(self) -> Iterator[None]:
        if not self._settled_in:
            app, running = self.presence.me.app, len(self.timetable.jobs)
            yield from housekeeping.settle_in(self.link.store, app, self._names, running)
            self._settled_in = True

    # What the link reports.

    def sign_in(self) -> Stamp:
        return self.presence.sign_in()

    def cannot_connect(self, error: CronkitError) -> None:
        if isinstance(error, self.gives_up_on):
            raise error

    def catch_up(self) -> None:
        self._reread([*self.supervisor.attempts, *self.timetable.jobs])
        self.book.refresh_doubts()
        self.leases.renew_all_now()
        self.presence.renew_in_full()
        self.backlog.is_stale = True
        if not self._settled_in:
            self._tidy_at = 0

    def noticed(self, notice: Notice) -> None:
        self._reread([key for key in notice.keys if key in self.timetable.jobs or key in self.book.records])
        for handler, time in notice.due.items():
            self.backlog.became_pending(handler, time)
        self.presence.roster_is_stale |= notice.roster

    def _reread(self, keys: list[str]) -> None:
        for key in keys:
            self.timetable.schedule(key, None)
            self.book.stale[key] = None

    def data_lost(self, *, emptied: bool) -> None:
        self._recovery.begin(emptied=emptied)
        self.presence.renew_in_full()
        self.backlog.is_stale = True
        if not emptied:
            self.backlog.hold(self.clock.now())

    # What the book reports.

    def changed(self, key: str, record: Record | None) -> None:
        if record and key in self.timetable.jobs:
            self._deploys.compare(key, record)
        if attempt := self.supervisor.attempts.get(key):
            if record is None or (run := record.run) is None or run.fence != attempt.start.fence or not run.holder:
                self.supervisor.disown(attempt)
            elif run.abort:
                self.supervisor.stop(attempt, "aborted", run.abort)
            else:
                self.leases.watch_next_tick(attempt, record)
        elif key in self.book.unsaved:
            self.timetable.schedule(key, None)
        elif key in self.timetable.jobs:
            self.timetable.schedule(key, record)
        elif (stored := self.book.records.pop(key, None)) and stored.record.task:
            self._recovery.remember(stored)
            self.backlog.attempt_saved(stored.record)

    def absent(self, key: str) -> None:
        self._deploys.new[key] = None

    # What the workers report.

    def heard(self, worker: Worker, messages: list[FromWorker]) -> None:
        for message in messages:
            match message:
                case Done():
                    if message.output:
                        self.scribe.note(worker.attempts[message.key].start, message.output, final=True)
                    self.supervisor.done(worker, message)
                case Progress() if attempt := worker.attempts.get(message.key):
                    self.leases.progressed(attempt, message.done, message.total)
                case Output() if attempt := worker.attempts.get(message.key):
                    self.scribe.note(attempt.start, message.text, final=False)
                case Ready():
                    self.pool.booted(worker)
                case Halt():
                    self._halt(message.names, message.reason)
                case Warn():
                    log.warning("%s", message.text)
                case Refusal():
                    log.error("%s", message.reason)
        self.supervisor.review(worker)

    def exited(self, worker: Worker, how: str) -> None:
        self.supervisor.exited(worker, how)
        self.pool.remove(worker, how)

    def _halt(self, names: list[str], reason: str) -> None:
        for name in names:
            self.timetable.schedule(JOB + name, None)
            if self.timetable.jobs.pop(JOB + name, None):
                log.warning("The signal of %r was aborted (%s), so this runner will not start it again.", name, reason)
            if attempt := self.supervisor.attempts.get(JOB + name):
                self.supervisor.stop(attempt, "aborted", reason)
        self._publish_duties()
