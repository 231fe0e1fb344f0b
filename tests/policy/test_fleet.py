"""Random fleets, checked against books that are kept without the policy's help."""

from collections import Counter

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from cronkit.policy import events
from cronkit.policy.records import Plan, Record, Task
from cronkit.policy.timing import first_tick, next_tick_time, wake_at
from tests.policy.driver import T0, checked

PERIODS = {"@every 2s": 2000, "@every 7s": 7000, "* * * * *": 60_000}
LEASE = 5000

runners = st.sampled_from("abc")
lags = st.sampled_from([0, 0, 1, 999])
outcomes = st.sampled_from(["ok", "failed", "failed", "timed_out", "aborted", "interrupted", "lost"])
backoffs = st.sampled_from([(0, 9000), (3000,), None])


def plans(*schedules):
    return st.builds(
        Plan,
        st.sampled_from([*schedules, *PERIODS, "@between 0s 4s"]),
        overlap=st.sampled_from(["skip", "queue", "replace"]),
        catch_up=st.sampled_from(["latest", "all"]),
        expires=st.sampled_from([None, None, 3000]),
        jitter=st.sampled_from([0, 0, 5000]),
    )


class Fleet(RuleBasedStateMachine):
    """A crash is an attempt that no rule happens to renew or finish."""

    def begin(self, record, backoff):
        self.record, self.backoff, self.clock = record, backoff, T0
        self.claims = []  # Every attempt ever claimed, so that results can come late or twice.
        self.lock = None  # The fence and the lease's end.
        self.finished = set()
        self.history, self.reported = [], []

    def send(self, event, lag=0):
        before, now = self.record, self.clock - lag
        if not (decision := checked(before, event, now)):
            return None
        record = self.record = decision.record
        self.history += decision.history
        self.reported += decision.to_report
        assert (record.last_success or 0) >= (before.last_success or 0)
        assert record.last_tick >= before.last_tick or None in (before.plan.schedule, record.plan.schedule)
        if decision.started:
            run = record.run
            assert self.lock is None or self.lock[1] <= now, "two holders"
            assert not self.claims or run.fence > self.claims[-1].fence
            assert run.manual or run.attempt > 1 or run.tick <= now
            self.claims.append(run)
            self.lock = (run.fence, now + LEASE)
            self.started(run, now)
        elif isinstance(event, events.Wake) and self.lock and self.lock[1] <= now:
            self.lock = None
        return decision

    def started(self, run, now):
        pass

    def holds(self, run):
        return self.lock and self.lock[0] == run.fence

    @rule(step=st.sampled_from([1, 900, 2000, 6000, 61_000]))
    def time_passes(self, step):
        self.clock += step

    @rule(runner=runners, lag=lags, wait=st.booleans())
    def wake(self, runner, lag, wait):
        if wait and (due := wake_at(self.record)) is not None:
            self.clock = max(self.clock, due + lag)
        self.send(events.Wake(runner, self.backoff, LEASE), lag)

    @rule(runner=runners, rival=runners)
    def a_long_attempt(self, runner, rival):
        self.wake(runner, 0, True)
        for _ in range(3 if self.lock else 0):
            self.clock += LEASE - 1
            self.wake(rival, 0, False)
            self.renew(1, 0, 0)

    @rule(runner=runners, status=outcomes, takes=st.sampled_from([0, 2500]))
    def wake_and_finish(self, runner, status, takes):
        self.wake(runner, 0, True)
        self.clock += takes
        if self.claims:
            self.finish(1, status, 0)

    @precondition(lambda self: self.claims)
    @rule(age=st.sampled_from([1, 1, 2]), lag=lags, step=st.sampled_from([0, 2500]))
    def renew(self, age, lag, step):
        self.clock += step
        run, now = self.claims[-age:][0], self.clock - lag
        decision = self.send(events.Renew(run.fence), lag)
        if not self.holds(run):
            assert decision is None
            return
        self.lock = (run.fence, max(self.lock[1], now + LEASE))
        assert (next_tick_time(self.record) or now + 1) > now, "the holder would spin"

    @precondition(lambda self: self.claims)
    @rule(age=st.sampled_from([1, 1, 2]), status=outcomes, lag=lags)
    def finish(self, age, status, lag):
        run = self.claims[-age:][0]
        if run.fence in self.finished:
            assert self.send(events.Finish(run.fence, "lost", run.started, run.started), lag) is None
            return
        held = self.holds(run)
        event = events.Finish(run.fence, status, run.started, max(run.started, self.clock - 1000), self.backoff)
        decision = self.send(event, lag)
        assert self.send(event, lag) is None, "a repeated result counted twice"
        self.finished.add(run.fence)
        if held:
            assert (decision.to_report[-1].fence, decision.to_report[-1].status) == (run.fence, status)
            self.lock = None

    @precondition(lambda self: self.lock)
    @rule(lag=lags)
    def hand_back(self, lag):
        fence, self.lock = self.lock[0], None
        self.finished.add(fence)
        self.send(events.HandBack(fence), lag)

    @invariant()
    def the_lock_is_as_the_runners_believe(self):
        run = self.record.run
        assert self.lock == ((run.fence, run.until) if self.record.holder else None)


class Jobs(Fleet):
    @initialize(plan=plans("@manual"), backoff=backoffs)
    def declare(self, plan, backoff):
        self.begin(Record("job", plan, first_tick(plan, T0)), backoff)
        self.ticks, self.counted_to = set(), T0  # By arithmetic on the period.
        self.countable = "between" not in plan.schedule
        self.triggered = set()

    def count_ticks(self, until):
        if period := PERIODS.get(self.record.plan.schedule):
            self.ticks.update(range((self.counted_to // period + 1) * period, until + 1, period))

    def started(self, run, now):
        assert run.manual or run.attempt > 1 or not self.record.paused
        if run.attempt == 1 and not run.manual and (expires := self.record.plan.expires):
            assert now <= run.tick + self.record.plan.jitter + expires

    @rule(plan=plans("@manual"), lag=lags)
    def edit(self, plan, lag):
        if plan.schedule != self.record.plan.schedule:
            cut = max(self.clock - lag, self.record.last_tick)
            self.count_ticks(cut)
            self.counted_to = cut
            self.countable &= "between" not in plan.schedule
        self.send(events.Declare(plan, "app"), lag)

    @rule(event=st.sampled_from([events.Pause(), events.Resume(), events.Resume(), events.Abort("stop")]), lag=lags)
    def steer(self, event, lag):
        self.send(event, lag)

    @rule(lag=lags)
    def trigger(self, lag):
        self.triggered.add(self.clock)
        self.send(events.Trigger(self.clock), lag)

    @precondition(lambda self: not self.record.held_until or self.record.held_until < self.clock)
    @rule(runner=runners)
    def the_store_is_emptied(self, runner):
        known = self.record
        self.record = checked(Record("job", known.plan), events.Restore(known, runner, LEASE), self.clock).record
        if self.lock:
            self.lock = (self.lock[0], max(self.lock[1], self.clock + LEASE))

    @invariant()
    def counters_agree_with_history(self):
        kept, told = Counter(), Counter()
        for counter, entries in ((kept, [*self.history, self.record.not_run]), (told, self.reported)):
            for entry in filter(None, entries):
                counter[entry.status] += entry.count
        assert kept["skipped"] == told["skipped"] == self.record.skipped
        assert kept["missed"] == told["missed"] == self.record.missed

    @invariant()
    def no_attempt_of_a_tick_is_repeated(self):
        ended = {entry.fence for entry in self.history if entry.runner}
        made = [(run.tick, run.attempt) for run in self.claims if run.fence in ended and not run.manual]
        assert len(made) == len(set(made))

    def teardown(self):
        if not hasattr(self, "record"):
            return
        self.edit(Plan("@manual"), 0)
        self.send(events.Resume())
        for _ in range(3000):
            if wake_at(self.record) is None:
                break
            self.wake_and_finish("a", "ok", 0)
        assert wake_at(self.record) is None
        self.no_attempt_of_a_tick_is_repeated()
        attempts = [entry for entry in self.history if entry.attempt]
        assert {entry.tick for entry in attempts if entry.manual} == self.triggered
        if self.countable:
            ran = {entry.tick for entry in attempts if not entry.manual}
            assert ran <= self.ticks
            assert not ran & {entry.tick for entry in self.reported if not entry.attempt}
            assert len(ran) + self.record.skipped + self.record.missed == len(self.ticks)


class Tasks(Fleet):
    def new(self, plan, at):
        return Record("handler", plan, first_tick(plan, at), Task("id", b"{}", T0))

    @initialize(plan=plans(None, None, None, None), backoff=backoffs)
    def add(self, plan, backoff):
        self.begin(self.new(plan, T0), backoff)
        self.cancelled, self.claims_before = False, 0

    def started(self, run, now):
        assert not self.cancelled

    @rule(plan=plans(None, None, None, None), delay=st.sampled_from([-5000, 0, 4000]), keep=st.booleans(), lag=lags)
    def replace(self, plan, delay, keep, lag):
        if not self.record.task.end and (self.cancelled or not keep):
            self.cancelled, self.claims_before = False, len(self.claims)
        self.send(events.Replace(self.new(plan, self.clock + (0 if plan.schedule else delay)), keep), lag)

    @rule(lag=lags)
    def cancel(self, lag):
        self.cancelled |= not self.record.task.end
        self.send(events.Cancel("closed"), lag)

    @rule(lag=lags)
    def retry(self, lag):
        self.cancelled &= self.record.task.end in (None, "ok")
        self.send(events.Retry(), lag)

    @invariant()
    def only_an_unfinished_task_has_a_next_step(self):
        assert (wake_at(self.record) is None) == bool(self.record.task.end)

    @invariant()
    def ok_means_that_the_newest_version_succeeded(self):
        if self.record.task.end == "ok":
            fences = {run.fence for run in self.claims[self.claims_before :]}
            assert any(entry.status == "ok" and entry.fence in fences for entry in self.reported)

    def teardown(self):
        if hasattr(self, "record") and self.record.plan.schedule is None:
            for _ in range(10):  # Every runner crashes.
                self.wake("a", 0, True)
            assert self.record.task.end


QUICK = settings(
    max_examples=150,
    stateful_step_count=40,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
TestJobs, TestTasks = Jobs.TestCase, Tasks.TestCase
TestJobs.settings = TestTasks.settings = QUICK
