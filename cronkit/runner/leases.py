"""Taking locks and keeping them."""

from heapq import nsmallest
from itertools import cycle, islice

from cronkit.durations import SECOND
from cronkit.ledger.rows import Stored, change
from cronkit.policy import decide
from cronkit.policy.events import Renew, Wake
from cronkit.policy.records import Record
from cronkit.policy.timing import next_tick_time
from cronkit.runner.attempt import RENEWALS_PER_LEASE, Attempt
from cronkit.runner.book import STEPS, Book, Reader, Step, step
from cronkit.runner.clock import NEVER, StoreClock, uptime
from cronkit.runner.messages import Duty
from cronkit.runner.reports import Report, Reports
from cronkit.runner.supervisor import Supervisor
from cronkit.runner.workers import Worker
from cronkit.stores import Write

_PROGRESS_INTERVAL = SECOND // 2
_RENEW_TOGETHER = 0.2
"""A renewal may come early by this part of its interval, to share a swap with others."""
_ARMING_SLACK = 50


class Claim(Step, gc=False):
    """A wake-up's decision. Most start an attempt."""

    attempt: Attempt | None = None


def make_claim(stored: Stored, duty: Duty, wake: Wake, now: int) -> Claim | None:
    if (decision := decide(stored.record, wake, now)) is None:
        return None
    key, record = stored.row.key, decision.record
    attempt = Attempt(key, duty, record, record.run) if decision.started and record.run else None
    return Claim(key, decision, change(key, stored.row, record, decision.history), None, attempt)


class Leases:
    def __init__(self, book: Book, supervisor: Supervisor, clock: StoreClock, reports: Reports, reader: Reader) -> None:
        self._book, self._supervisor, self._clock = book, supervisor, clock
        self._reports, self._reader = reports, reader
        self.renew_at = NEVER
        self._gives_way_until = 0.0

    def take(self, claims: list[Claim], lane: str, places: list[Worker], also: Write | None = None) -> int:
        """Store one batch of claims and start the attempts that were won. Returns how many were applied."""
        workers = list(islice(cycle(places), len(claims)))
        self._arm_guards(claims, workers)
        try:
            applied = self._book.commit(claims, also)
            won: dict[Worker, list[Attempt]] = {}
            for claim, worker in zip(applied, workers, strict=False):
                if attempt := claim.attempt:
                    self._note_lease(attempt, claim.decision.record)
                    won.setdefault(worker, []).append(attempt)
            for worker, attempts in won.items():
                self._supervisor.start(worker, lane, attempts)
        finally:
            for worker in set(workers):
                self._supervisor.review(worker)
        for claim in applied:
            if claim.attempt is None:
                self._reader.changed(claim.key, claim.decision.record)
            elif claim.key in self._supervisor.attempts:
                self._reports.add(Report(claim.key, claim.decision.record))
        return len(applied)

    def _arm_guards(self, claims: list[Claim], workers: list[Worker]) -> None:
        """Guess the deadline now, so that the guards answer while the store does."""
        first = claims[0]
        if first.attempt and (run := first.decision.record.run):
            deadline = self._clock.surely_after(run.until) - first.attempt.margin - _ARMING_SLACK
            for worker in set(workers):
                if worker.guard and deadline < worker.guard.deadline:
                    worker.guard.set(deadline)

    def _note_lease(self, attempt: Attempt, record: Record) -> None:
        assert record.run
        lease_end = self._clock.surely_before(record.run.until)
        attempt.deadline = lease_end - attempt.margin
        attempt.renew_at = lease_end - attempt.lease + attempt.lease // RENEWALS_PER_LEASE
        if attempt.renew_at < self.renew_at:
            self.renew_at = attempt.renew_at
        if record.next_tick is not None and record.next_tick < record.run.until:
            self.watch_next_tick(attempt, record)

    def watch_next_tick(self, attempt: Attempt, record: Record) -> None:
        """Only the holder may count a tick as skipped, so it renews when one comes."""
        tick = next_tick_time(record)
        if tick is not None and record.run and tick > record.run.until - record.run.lease:
            self.renew_by(attempt, self._clock.surely_after(tick + 1))

    def renew_by(self, attempt: Attempt, time: float) -> None:
        if time < attempt.renew_at:
            attempt.renew_at, attempt.renew_exactly = time, True
        if time < self.renew_at:
            self.renew_at = time

    def progressed(self, attempt: Attempt, done: float, total: float | None) -> None:
        attempt.progress = done, total
        # On a common beat, so that all attempts' progress shares a swap.
        self.renew_by(attempt, (uptime() // _PROGRESS_INTERVAL + 1) * _PROGRESS_INTERVAL)

    def renew_all_now(self) -> None:
        for attempt in self._supervisor.attempts.values():
            self.renew_by(attempt, 0)

    def take_turn(self) -> bool:
        """Whether to renew now. On a slow store some renewal is always due, so other work gets every second turn."""
        gives_way_until, self._gives_way_until = self._gives_way_until, 0
        return uptime() >= max(self.renew_at, gives_way_until)

    def renew(self) -> None:
        """Renew one batch of leases, those that end soonest first."""
        local, now = uptime(), self._clock.now()
        attempts, steps, renewed = self._supervisor.attempts, [], []
        due = [attempt for attempt in attempts.values() if local >= _earliest_renewal(attempt)]
        for attempt in nsmallest(STEPS, due, key=lambda attempt: attempt.deadline):
            stored = self._book.records.get(attempt.key)
            # A frozen worker's lease is left to end, so that its job can go on elsewhere.
            healthy = not attempt.disowned and not attempt.worker.frozen
            event = Renew(attempt.start.fence, attempt.progress)
            if not stored or not healthy:
                attempt.renew_at = local + attempt.lease / RENEWALS_PER_LEASE / 4
            elif decision := decide(stored.record, event, now):
                steps.append(step(attempt.key, stored.row, decision))
            else:  # The lease already reaches that far, as it does when the store's clock has stepped back.
                renewed.append((attempt, stored.record))
        renewed += [(attempts[one.key], one.decision.record) for one in self._book.commit_all(steps)]
        for attempt, record in renewed:
            attempt.renew_exactly = False
            self._note_lease(attempt, record)
        for worker in {attempt.worker for attempt, _ in renewed}:
            self._supervisor.review(worker)
        self.renew_at = min([attempt.renew_at for attempt in attempts.values()], default=NEVER)
        # Nothing goes ahead of a lease that is half gone.
        self._gives_way_until = min([one.deadline - one.lease / 2 for one in attempts.values()], default=0)


def _earliest_renewal(attempt: Attempt) -> float:
    return attempt.renew_at - (0 if attempt.renew_exactly else attempt.lease / RENEWALS_PER_LEASE * _RENEW_TOGETHER)
