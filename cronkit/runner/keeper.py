"""Keeping a runner's memory and its store in step, through outages, losses of data and deploys."""

from cronkit.durations import MINUTE
from cronkit.errors import CronkitError
from cronkit.ledger.notices import Notice
from cronkit.policy.records import Record
from cronkit.runner.backlog import Backlog
from cronkit.runner.book import Book
from cronkit.runner.clock import StoreClock
from cronkit.runner.deploys import Deploys
from cronkit.runner.housekeeping import Chores
from cronkit.runner.inbox import Inbox
from cronkit.runner.leases import Leases
from cronkit.runner.link import Link
from cronkit.runner.messages import Duty, Manifest
from cronkit.runner.pool import Pool
from cronkit.runner.presence import Presence
from cronkit.runner.recovery import Recovery
from cronkit.runner.reports import Reports
from cronkit.runner.supervisor import Supervisor
from cronkit.runner.timetable import Timetable
from cronkit.stores import Stamp, Store


class Keeper:
    """The half of the coordinator that faces the store."""

    def __init__(
        self,
        store: Store,
        manifest: Manifest,
        pool: Pool,
        inbox: Inbox,
        reports: Reports,
        clock: StoreClock,
        *,
        once: bool,
    ) -> None:
        self.pool, self.inbox, self.reports, self.clock = pool, inbox, reports, clock
        self.presence = presence = Presence(store, manifest.app, shares_work=not once)
        self.link = link = Link(store, clock, inbox, self, presence.id)
        self.book = book = Book(link, presence.id, reports, self)
        self.supervisor = Supervisor(pool, clock, book.ended)
        self.leases = Leases(book, self.supervisor, clock, reports, self)
        self.timetable = Timetable(book, self.leases, pool, presence)
        self.backlog = Backlog(link, book, self.leases, self.supervisor, pool, presence)
        self.gives_up_on: type[CronkitError] | tuple[()] = ()
        """Errors that are raised, not waited out, if the store has never been reached."""
        self._deploys = Deploys(store, book, self.timetable, presence, MINUTE if once else 0)
        self._recovery = Recovery(link, book, self.timetable, self, presence.id)
        self._names = {duty.name for duty in manifest.duties}
        """All that the app declares, whether or not this runner takes it."""
        self._chores = Chores(store, presence, self._names, self.timetable.jobs)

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

    def look_again(self) -> None:
        """Read what is due afresh, without waiting for notices."""
        self._reread([*self.supervisor.attempts, *self.timetable.jobs])
        self.presence.beat_is_due = self.backlog.is_stale = True

    def _keep_records(self) -> bool:
        """Do one piece of the work that comes before any claim. Returns whether there was any."""
        if self.book.restoring:
            self._recovery.restore()
        elif self.leases.take_turn():
            self.leases.renew()
        elif self._recovery.is_suspicious:
            self._recovery.check_recent_tasks()
        elif self.presence.beat_is_due:
            self.presence.beat(self.link)
            self.presence.roster_is_stale |= bool(self._deploys.lost)
        elif self.presence.roster_is_stale:
            self._read_roster()
        elif self._deploys.new or self._deploys.winning:
            self._deploys.write(self.clock.now())
        else:
            return False
        return True

    def _read_roster(self) -> None:
        share, elders = self.presence.share, self.presence.elders
        self.presence.read_roster(self.clock.now())
        if elders - self.presence.elders:
            self._chores.mark_dropped_jobs()  # An older deploy takes its jobs back whenever this runner is silent.
        if share != self.presence.share:
            for key, stored in list(self.book.records.items()):
                self.changed(key, stored.record)
        self._deploys.judge(self.clock.now())

    # What the link reports.

    def sign_in(self) -> Stamp:
        return self.presence.sign_in()

    def cannot_connect(self, error: CronkitError) -> None:
        if isinstance(error, self.gives_up_on):
            raise error

    def catch_up(self) -> None:
        self.look_again()
        self.book.refresh_doubts()
        self.leases.renew_all_now()
        self._deploys.wait_for_others(self.clock.now())
        self.presence.renew_in_full()
        self._recovery.is_suspicious = True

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
        self._deploys.wait_for_others(self.clock.now())
        self.presence.renew_in_full()
        self.backlog.is_stale = True
        self.backlog.hold(self.clock.now(), emptied=emptied)

    # What the book reports.

    def changed(self, key: str, record: Record | None) -> None:
        if record and key in self.timetable.jobs:
            self._deploys.compare(key, record)
        if attempt := self.supervisor.attempts.get(key):
            if record is None and key in self.book.damaged:  # Nobody can take its lock, so its neighbours are spared.
                self.supervisor.stop(attempt, "lost", "its stored record is damaged")
            elif record is None or (run := record.run) is None or run.fence != attempt.start.fence or not run.holder:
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
