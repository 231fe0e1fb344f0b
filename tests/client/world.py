"""Plays the runners' part through the real policy, so that a test can put a store in any state without waiting."""

from cronkit.durations import HOUR
from cronkit.policy import decide, events
from cronkit.policy.records import Plan, Record
from cronkit.policy.runners import Runner
from cronkit.policy.timing import first_tick
from cronkit.storage.layout import JOB, RUNNERS, TASK, digest
from cronkit.storage.rows import batches, change, encode, load, new_row
from cronkit.storage.runners import declared_key, runner_key
from cronkit.stores import Write

RUNNER = "web-1:41:abc"
SELDOM = "@every 3650d"
"""A schedule that does not tick during a test."""


class World:
    """`ago` is in milliseconds before the store's now. A `subject` is a job's name or a task's id."""

    def __init__(self, app):
        self.app = app
        self.store = app.store

    def now(self):
        return int(self.store.read([])[0].now)

    def put(self, row):
        assert not self.store.swap([Write(row.key, self.store.read([row.key])[1][0], row)])[1]

    def runner(self, jobs=(), handlers=(), *, ago=-HOUR, id=RUNNER, **fields):
        """By default it stays live however slow the test is."""
        seen = self.now() - ago
        entry = Runner(id, "web-1", 41, "jobs", seen - 5000, seen, digest(jobs), list(handlers), **fields)
        self.put(new_row(runner_key(id), encode(entry), ((RUNNERS, 0),)))
        self.put(new_row(declared_key(id), encode(list(jobs))))

    def declare(self, *names, schedule=SELDOM, tz="UTC", ago=0):
        plan = Plan(schedule, tz)
        tick = first_tick(plan, self.now() - ago)
        for batch in batches(change(JOB + name, None, Record(name, plan, tick)).write for name in names):
            assert not self.store.swap(batch)[1]

    def stored(self, subject):
        return load(next(filter(None, self.store.read([JOB + subject, TASK + subject])[1])))

    def send(self, subject, event, *, ago=0):
        while True:
            stored = self.stored(subject)
            decision = decide(stored.record, event, self.now() - ago)
            if decision is None:
                return None
            if not self.store.swap([change(stored.row.key, stored.row, decision.record, decision.history).write])[1]:
                return decision

    def start(self, subject, *, ago=0):
        assert self.send(subject, events.Wake(RUNNER), ago=ago).started

    def progress(self, subject, done, total):
        self.send(subject, events.Renew(self.stored(subject).record.fence, (done, total)))

    def hang(self, subject):
        if not self.stored(subject).record.task:
            self.app.trigger(subject)
        self.start(subject)
        self.send(subject, events.Renew(self.stored(subject).record.fence, warn_after=1), ago=-1)

    def finish(self, subject, status="ok", *, ago=0, **outcome):
        run = self.stored(subject).record.run
        self.send(subject, events.Finish(run.fence, status, run.started, self.now() - ago, **outcome), ago=ago)

    def attempt(self, subject, status="ok", **outcome):
        self.start(subject)
        self.finish(subject, status, **outcome)

    def run(self, job, status="ok", **outcome):
        self.app.trigger(job)
        self.attempt(job, status, **outcome)

    def damage(self, subject):
        row = self.stored(subject).row
        self.put(new_row(row.key, b"\xc1 not a record", row.labels))
