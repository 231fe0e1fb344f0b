"""The loop that joins the store, the policy and the workers. It runs no user code, on one thread."""

import logging
from collections import Counter
from collections.abc import Iterable

from cronkit.durations import SECOND
from cronkit.errors import CronkitError
from cronkit.ledger.layout import JOB
from cronkit.runner.clock import NEVER, StoreClock, uptime
from cronkit.runner.health import HealthFile
from cronkit.runner.inbox import Inbox
from cronkit.runner.keeper import Keeper
from cronkit.runner.messages import Done, FromWorker, Halt, Manifest, Output, Progress, Ready, Refusal, Warn
from cronkit.runner.pool import Pool
from cronkit.runner.relay import HookRelay
from cronkit.runner.reports import Observer, Reports
from cronkit.runner.scribe import Scribe
from cronkit.runner.workers import Worker
from cronkit.stores import Store

log = logging.getLogger("cronkit")

PULSE = 4 * SECOND
_WORKERS_AHEAD = 30 * SECOND
_LONGEST_RUSH = 2 * SECOND
_RUSH_PATIENCE = 50


class Coordinator(Keeper):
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
        self.relay = HookRelay(pool, manifest.hooks)
        reports = Reports([self.relay, *observers])
        super().__init__(store, manifest, pool, inbox, reports, clock or StoreClock(), once=once)
        self.scribe = Scribe(self.link)
        self.health = HealthFile(store.name, manifest.namespace)
        self._shows_health = not once and self.clock.is_real
        self.cutoff = NEVER
        """Nothing that falls due after this is claimed."""
        self.is_idle = False
        """The last turn found the store up and nothing to do in it."""
        self._concurrency = concurrency
        self._pulse_at = self._rush_began = self._last_claim = 0.0
        chosen = set(only)
        self.declare([duty for duty in manifest.duties if not chosen or duty.name in chosen])

    def turn(self, until: float = NEVER) -> None:
        """Do the most urgent piece of work. If there is none, sleep, until the uptime `until` at the latest."""
        self.inbox.serve(min(self.work(), until))

    def work(self) -> float:
        """Do the most urgent piece of work, and return the uptime at which there will be more."""
        self.supervisor.enforce()
        local, now, blocked = uptime(), self.clock.now(), Counter[str]()
        if pulsed := local >= self._pulse_at:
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
        if not rushing:
            self.reports.flush_if_due(local)
        if busy and not (blocked or pulsed or local >= self.pool.wake_at):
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
        else:
            times += [self.reports.flush_at, self.scribe.save_at if self.link.up else NEVER]
        return min(times)

    def _pulse(self, local: float) -> None:
        self._pulse_at = local + PULSE
        self.presence.beat_is_due = self.backlog.is_stale = True
        self.book.refresh_doubts()
        if self._shows_health:
            self.health.pulse()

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
            busy = True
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
        # Chores count the stored jobs, so this runner's must all be there first.
        all_stored = not book.stale and not self._deploys.new
        return (self.cutoff >= 0 and all_stored and self._chores.step(now)) or busy

    def _is_rushing(self, now: int) -> bool:
        """While a burst is being started, results, logs and chores wait, though never for long."""
        local = uptime()
        return (
            local < self._last_claim + _RUSH_PATIENCE
            and local < self._rush_began + min(_LONGEST_RUSH, self.timetable.shortest_lease / 5)
            and self.timetable.first() <= min(now, self.cutoff)
        )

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
        if worker.ready:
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
