"""Taking locks and keeping them."""

from heapq import nsmallest
from itertools import cycle

from cronkit.durations import HOUR, SECOND
from cronkit.policy import decide
from cronkit.policy.events import Renew, Wake
from cronkit.policy.leases import renewal_interval
from cronkit.policy.records import Record, RunState
from cronkit.policy.status import next_run_time
from cronkit.policy.timing import next_tick_time
from cronkit.policy.track_record import stuck_at
from cronkit.runner.events import Report, ReportQueue
from cronkit.runner.processes.attempt import ActiveAttempt
from cronkit.runner.processes.handle import Worker
from cronkit.runner.processes.placement import Placement
from cronkit.runner.processes.supervisor import Supervisor
from cronkit.runner.state.record_cache import BATCH_SIZE, RecordCache, Update, make_update
from cronkit.runner.store_clock import StoreClock
from cronkit.storage.rows import Stored, change
from cronkit.stores import Write
from cronkit.uptime import NEVER, uptime
from cronkit.worker.protocol import ShowStack, Spec

_PROGRESS_INTERVAL = SECOND // 2
_RENEW_TOGETHER = 0.2
"""A renewal may come early by this part of its interval, to share a swap with others."""
_ARMING_SLACK = 50
_TIME_AFTER_LAST_ATTEMPT = 10 * SECOND
_LONGEST_CLAIM = 7 * SECOND
"""A store call takes 5 s at most, and a prepared claim may be 2 s old."""


class Claim(Update, gc=False):
    """A wake-up's decision. Most start an attempt."""

    attempt: ActiveAttempt | None = None


def make_claim(stored: Stored, spec: Spec, wake: Wake, now: int) -> Claim | None:
    if (decision := decide(stored.record, wake, now)) is None:
        return None
    key, record = stored.row.key, decision.record
    attempt = ActiveAttempt(key, spec, record, record.run) if decision.started and record.run else None
    return Claim(key, decision, change(key, stored.row, record, decision.history), None, attempt)


class Leases:
    def __init__(self, cache: RecordCache, supervisor: Supervisor, clock: StoreClock, reports: ReportQueue) -> None:
        self._cache, self._supervisor, self._clock = cache, supervisor, clock
        self._reports = reports
        self.renew_at = NEVER
        self._gives_way_until = 0.0

    def take(
        self, claims: list[Claim], placement: Placement, workers: list[Worker], alone: bool, also: Write | None = None
    ) -> int:
        """Store one batch of claims and start the attempts that were won. Returns how many were applied.

        With `alone`, each claim has the worker at its own place in the list. Otherwise they take turns.
        """
        workers = workers[: len(claims)]
        self._arm_guards(claims, workers)
        try:
            applied = self._cache.commit(claims, also)
            theirs = {claim.key: worker for claim, worker in zip(claims, workers, strict=True)} if alone else {}
            won: dict[Worker, list[ActiveAttempt]] = {}
            for claim, worker in zip(applied, cycle(workers)):
                if attempt := claim.attempt:
                    self._note_lease(attempt, claim.decision.record)
                    won.setdefault(theirs[claim.key] if alone else worker, []).append(attempt)
            for worker, attempts in won.items():
                self._supervisor.start(worker, placement, attempts, alone=alone)
        finally:
            for worker in workers:
                self._supervisor.update_guard(worker)
        for claim in applied:
            if claim.attempt and claim.key in self._supervisor.attempts:
                self._reports.add(Report(claim.key, claim.decision.record))
        return len(applied)

    def _arm_guards(self, claims: list[Claim], workers: list[Worker]) -> None:
        """Guess the deadline now, so that the guards answer while the store does.

        Not for a lease that a slow claim could outlast, which would kill a worker for an attempt that never started.
        """
        first = claims[0]
        if first.attempt and (run := first.decision.record.run) and run.lease - first.attempt.margin > _LONGEST_CLAIM:
            deadline = self._clock.surely_after(run.until) - first.attempt.margin - _ARMING_SLACK
            for worker in workers:
                self._supervisor.arm_guard(worker, deadline)

    def _note_lease(self, attempt: ActiveAttempt, record: Record) -> None:
        until = run.until if (run := record.run) and run.holder else record.kept_until
        ends = self._clock.surely_before(until)
        attempt.deadline = ends - attempt.margin
        attempt.renew_at = ends - attempt.lease + renewal_interval(attempt.lease)
        if attempt.renew_at < self.renew_at:
            self.renew_at = attempt.renew_at
        if record.next_tick is not None and record.next_tick < until:
            self.watch_next_tick(attempt, record)
        if run and run.holder and (attempt.spec.warn_after or run.until > run.started + min(run.lease, HOUR)):
            self._watch_for_stuck(attempt, record, run)

    def _watch_for_stuck(self, attempt: ActiveAttempt, record: Record, run: RunState) -> None:
        """It is a renewal that marks the run as stuck. With no `warn_after`, the first comes soon enough."""
        if not run.is_stuck:
            self._renew_by(attempt, self._clock.surely_after(stuck_at(record, run, attempt.spec.warn_after) + 1))
        elif not attempt.is_stuck:
            attempt.is_stuck = True
            attempt.worker.send([ShowStack(attempt.key, "stuck")])  # Not by a signal, which could cut a call short.

    def watch_next_tick(self, attempt: ActiveAttempt, record: Record) -> None:
        """Only the holder may count a tick as skipped, so it renews when one comes."""
        tick = next_tick_time(record)
        if tick is not None and record.run and record.holder and tick > record.run.until - record.run.lease:
            self._renew_by(attempt, self._clock.surely_after(tick + 1))

    def watch_leftovers(self, attempt: ActiveAttempt, record: Record | None) -> None:
        """Its result is stored. What it left running may go on until the next attempt is due."""
        assert attempt.done
        if record and not (record.task and record.task.end):
            due = next_run_time(record, self._clock.now())
            self._supervisor.make_way_by(
                attempt, NEVER if due is None else self._clock.surely_after(due), is_needed=True
            )
            return
        self._supervisor.make_way_by(attempt, attempt.done.ended + _TIME_AFTER_LAST_ATTEMPT, is_needed=False)
        if record is None:  # The finished task has been deleted, and its lock with it.
            attempt.deadline = attempt.renew_at = NEVER
            self._supervisor.update_guard(attempt.worker)

    def _renew_by(self, attempt: ActiveAttempt, time: float) -> None:
        if time < attempt.renew_at != NEVER:
            attempt.renew_at, attempt.renew_exactly = time, True
        if time < self.renew_at:
            self.renew_at = time

    def progressed(self, attempt: ActiveAttempt, done: float, total: float | None) -> None:
        attempt.progress = done, total
        # At shared times, so that all attempts' progress shares a swap.
        self._renew_by(attempt, (uptime() // _PROGRESS_INTERVAL + 1) * _PROGRESS_INTERVAL)

    def renew_all_now(self) -> None:
        for attempt in self._supervisor.attempts.values():
            self._renew_by(attempt, 0)

    def should_renew(self) -> bool:
        """Whether to renew now. On a slow store some renewal is always due, so other work gets every second turn."""
        gives_way_until, self._gives_way_until = self._gives_way_until, 0
        return uptime() >= max(self.renew_at, gives_way_until)

    def renew(self) -> None:
        """Renew one batch of leases, those that end soonest first."""
        local, now = uptime(), self._clock.now()
        attempts, updates, renewed = self._supervisor.attempts, [], []
        due = [attempt for attempt in attempts.values() if local >= _earliest_renewal(attempt)]
        # A frozen worker's lease is left to end, so that its job can go on elsewhere.
        frozen = {worker for worker in {attempt.worker for attempt in due} if worker.is_frozen()}
        for attempt in nsmallest(BATCH_SIZE, due, key=lambda attempt: attempt.deadline):
            stored = self._cache.records.get(attempt.key)
            healthy = not attempt.lock_is_lost and attempt.worker not in frozen
            event = Renew(attempt.start.fence, attempt.progress, attempt.lease, attempt.spec.warn_after)
            if not stored or not healthy:
                attempt.renew_at = local + renewal_interval(attempt.lease) / 4
            elif decision := decide(stored.record, event, now):
                updates.append(make_update(attempt.key, stored.row, decision))
            else:  # The lease already reaches that far, as it does when the store's clock has stepped back.
                renewed.append((attempt, stored.record))
        renewed += [(attempts[one.key], one.decision.record) for one in self._cache.commit_all(updates)]
        for attempt, record in renewed:
            attempt.renew_exactly = False
            self._note_lease(attempt, record)
        for worker in {attempt.worker for attempt, _ in renewed}:
            self._supervisor.update_guard(worker)
        self.renew_at = min([attempt.renew_at for attempt in attempts.values()], default=NEVER)
        # Nothing goes ahead of a lease that is half gone.
        self._gives_way_until = min([one.deadline - one.lease / 2 for one in attempts.values()], default=0)


def _earliest_renewal(attempt: ActiveAttempt) -> float:
    return attempt.renew_at - (0 if attempt.renew_exactly else renewal_interval(attempt.lease) * _RENEW_TOGETHER)
