"""Whose code sets a job's plan: of the live runners that declare it, the last started."""

from itertools import islice

from cronkit.ledger.roster import SILENCE, declared_jobs
from cronkit.policy import decide
from cronkit.policy.decision import Decision
from cronkit.policy.events import Declare
from cronkit.policy.records import Record
from cronkit.policy.timing import first_tick, schedule_of
from cronkit.runner.book import STEPS, Book, step
from cronkit.runner.presence import Presence
from cronkit.runner.timetable import Timetable
from cronkit.schedules import Between
from cronkit.stores import Store


class Deploys:
    def __init__(self, store: Store, book: Book, timetable: Timetable, presence: Presence, look_back: int) -> None:
        """A new job also gets its ticks from the last `look_back` milliseconds."""
        self.new: dict[str, None] = {}
        self.winning: dict[str, None] = {}
        self.lost: set[str] = set()
        """The disputes that a newer runner won at the last judgement."""
        self._disputed: set[str] = set()
        self._conceded: set[str] = set()
        self._conceded_until = 0
        self._store, self._book, self._jobs = store, book, timetable.jobs
        self._presence, self._look_back = presence, look_back

    def compare(self, key: str, record: Record) -> None:
        """Note whether the stored job is as this runner declares it."""
        if record.plan == self._jobs[key].plan and record.dropped is None and record.app == self._presence.me.app:
            self._disputed.discard(key)
        elif key not in self._disputed:
            self._disputed.add(key)
            self._presence.roster_is_stale = True

    def wait_for_others(self, now: int) -> None:
        """After an outage or a loss of data every runner looks silent, so each is given time to show up."""
        self._conceded, self._conceded_until = self.lost, now + SILENCE

    def judge(self, now: int) -> None:
        """With a fresh roster, find the disputes that this runner wins."""
        if not self._disputed:
            self.lost = set()
            return
        newer = self._presence.newer
        theirs = declared_jobs(self._store, newer)
        superseded = any(runner.app == self._presence.me.app for runner in newer)
        self._disputed &= self._jobs.keys() & self._book.records.keys()
        for key in self._disputed - self._conceded if now < self._conceded_until else self._disputed:
            record = self._book.records[key].record
            if record.name not in theirs and not (superseded and record.dropped):
                self.winning[key] = None
        self.lost = self._disputed - self.winning.keys()

    def write(self, now: int) -> None:
        """Store one batch of new jobs, and one of changed ones."""
        steps, app = [], self._presence.me.app
        for key in list(islice(self.new, STEPS)):
            del self.new[key]
            if (job := self._jobs.get(key)) and key not in self._book.records:
                since = now if isinstance(schedule_of(job.plan), Between) else now - self._look_back
                record = Record(job.duty.name, job.plan, first_tick(job.plan, since), changes=1, app=app)
                steps.append(step(key, None, Decision(record, now)))
        for key in list(islice(self.winning, STEPS)):
            del self.winning[key]
            self._disputed.discard(key)
            job, stored = self._jobs.get(key), self._book.records.get(key)
            if job and stored and (decision := decide(stored.record, Declare(job.plan, app), now)):
                steps.append(step(key, stored.row, decision))
        self._book.commit_all(steps)
