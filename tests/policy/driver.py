"""Drives one record as runners do. Times are seconds from T0, a midnight in UTC."""

import msgspec

from cronkit.policy import decide, events
from cronkit.policy.records import Plan, Record, Task
from cronkit.policy.timing import first_tick, wake_at

T0 = 1_800_057_600_000
MINUTELY = "* * * * *"


def ms(seconds):
    return T0 + round(seconds * 1000)


def seconds(instant):
    return None if instant is None else (instant - T0) / 1000


def checked(record, event, now):
    """`decide`, with the checks that hold for every call."""
    before = msgspec.msgpack.encode((record, event))
    decision = decide(record, event, now)
    assert msgspec.msgpack.encode((record, event)) == before, "the input was mutated"
    if decision:
        assert msgspec.msgpack.decode(msgspec.msgpack.encode(decision.record), type=Record) == decision.record
        assert decision.record.changes > record.changes
    if isinstance(event, events.Wake) and (due := wake_at(record)) is not None and due <= now:
        assert decision, "a due Wake changed nothing"
        after = wake_at(decision.record)
        assert after is None or after > now, "a due Wake left the record due"
    return decision


class Driver:
    def __init__(self, record, backoff=None, lease=None):
        self.record, self.lease = record, lease
        self.backoff = None if backoff is None else tuple(delay * 1000 for delay in backoff)
        self.history, self.reported, self.alerts = [], [], []

    def send(self, event, at):
        if decision := checked(self.record, event, ms(at)):
            self.record = decision.record
            self.history += decision.history
            self.reported += decision.to_report
            self.alerts += filter(None, [decision.alert])
        return decision

    def wake(self, at, runner="a"):
        """The tick that starts, if one does."""
        decision = self.send(events.Wake(runner, self.backoff, self.lease), at)
        return seconds(self.record.run.tick) if decision and decision.started else None

    def renew(self, at, **fields):
        return self.send(events.Renew(self.record.fence, **fields), at)

    def finish(self, at, status="ok", *, fence=None, sent=None, started=None, **fields):
        fields = {"backoff": self.backoff} | fields
        return self.send(
            events.Finish(fence or self.record.fence, status, ms(started or at), ms(at), **fields), sent or at
        )

    def run(self, at, status="ok"):
        tick = self.wake(at)
        self.finish(at, status)
        return tick

    def drain(self, at):
        return list(iter(lambda: self.run(at), None))

    def declare(self, at, schedule, **plan):
        return self.send(events.Declare(Plan(schedule, **plan), "app"), at)

    @property
    def due(self):
        return seconds(wake_at(self.record))

    @property
    def statuses(self):
        return [entry.status for entry in self.reported]

    @property
    def not_run(self):
        return [(one.status, one.count, seconds(one.tick)) for one in self.reported if not one.attempt]


def job(schedule=MINUTELY, *, backoff=None, lease=None, name="job", at=0, **options):
    plan = Plan(schedule, **options)
    return Driver(Record(name, plan, first_tick(plan, ms(at)), app="app"), backoff, lease)


def task_record(at=0, schedule=None, args=b"{}", **options):
    plan = Plan(schedule, **options)
    return Record("handler", plan, first_tick(plan, ms(at)), Task("id", args, T0))


def task(at=0, schedule=None, *, backoff=None, lease=None, **options):
    return Driver(task_record(at, schedule, **options), backoff, lease)
