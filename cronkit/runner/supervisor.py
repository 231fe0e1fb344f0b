"""Starting attempts, and seeing that they stop: by their signal first, then by force."""

import logging
from collections import Counter
from collections.abc import Callable

from cronkit.durations import SECOND, format_ms
from cronkit.policy.events import Event, Finish, HandBack
from cronkit.policy.records import Outcome
from cronkit.runner.attempt import Attempt, Cause
from cronkit.runner.clock import NEVER, StoreClock, uptime
from cronkit.runner.messages import CheckIn, Done, Stop
from cronkit.runner.pool import ISOLATED, Pool
from cronkit.runner.workers import Worker

log = logging.getLogger("cronkit")

TIME_TO_STOP = 5 * SECOND
LEASE_ENDING = "its lease could not be renewed"
_CHECK_IN_INTERVAL = SECOND
_TOO_SLOW = "%r was handed back unstarted, as the claim took most of its %s lease. If this recurs, lengthen the lease."


class Supervisor:
    def __init__(self, pool: Pool, clock: StoreClock, ended: Callable[[str, Event, str | None], None]) -> None:
        """`ended` is given the key, the event to store and any traceback, once an attempt's code has stopped."""
        self.attempts: dict[str, Attempt] = {}
        self.tasks_running: Counter[str] = Counter()
        self.wake_at = NEVER
        self._pool, self._clock, self._ended = pool, clock, ended
        self._check_in_at = 0.0

    def start(self, worker: Worker, lane: str, attempts: list[Attempt]) -> None:
        """Start claimed attempts, or hand them back if they could not be stopped in time."""
        now = uptime()
        soonest = min([attempt.deadline for attempt in attempts])
        if (guard := worker.guard) and soonest < guard.deadline:
            guard.set(soonest)
        if guard and not guard.confirm():
            log.error("A worker's guard does not answer, so the worker is being replaced.")
            worker.retiring = True
        if not worker.usable or now >= soonest - attempts[0].margin:
            if worker.usable:
                log.warning(_TOO_SLOW, attempts[0].duty.name, format_ms(attempts[0].lease))
            for attempt in attempts:
                self._ended(attempt.key, HandBack(attempt.start.fence), None)
            self.review(worker)
            return
        worker.send([attempt.start for attempt in attempts])
        worker.lane, worker.retiring = lane, lane == ISOLATED or worker.retiring
        self.wake_at = min(self.wake_at, now + _CHECK_IN_INTERVAL, soonest - SECOND)
        for attempt in attempts:
            attempt.worker, attempt.started, duty = worker, now, attempt.duty
            self.attempts[attempt.key] = worker.attempts[attempt.key] = attempt
            if duty.plan is None:
                self.tasks_running[duty.name] += 1
            if duty.timeout:
                attempt.timeout_at = now + duty.timeout
                self.wake_at = min(self.wake_at, attempt.timeout_at)

    def stop(self, attempt: Attempt, status: Outcome, reason: str, due: float = NEVER) -> None:
        """`due` is when this should have happened, which a call to a failing store may have put off."""
        if attempt.cause is None:
            now = uptime()
            attempt.cause = Cause(status, reason, now, min(now, due) + TIME_TO_STOP)
            attempt.worker.send([Stop(attempt.key, reason)])
            self.wake_at = min(self.wake_at, attempt.cause.force_at)

    def disown(self, attempt: Attempt) -> None:
        """The lock is gone, so the code gets no time to stop."""
        if not attempt.disowned:
            attempt.disowned = True
            self.stop(attempt, "lost", "its lock has passed to another runner")
            attempt.worker.kill()

    def enforce(self) -> None:
        now = uptime()
        if now < self.wake_at:
            return
        self.wake_at = NEVER
        for attempt in self.attempts.values():
            if now >= attempt.timeout_at:
                self.stop(attempt, "timed_out", f"timed out after {format_ms(attempt.duty.timeout or 0)}")
            if now >= attempt.deadline - attempt.margin:
                self.stop(attempt, "lost", LEASE_ENDING)
            if attempt.cause is None:
                self.wake_at = min(self.wake_at, attempt.timeout_at, attempt.deadline - attempt.margin)
            elif now < attempt.cause.force_at:
                self.wake_at = min(self.wake_at, attempt.cause.force_at)
            elif not attempt.stubborn and attempt.done is None:
                self._found_stubborn(attempt)
        if self.attempts:
            self._check_in(now)

    def _found_stubborn(self, attempt: Attempt) -> None:
        attempt.stubborn, worker = True, attempt.worker
        if worker.guard is None:
            fate = "It keeps its lock until it returns; isolate=True would let it be killed."
        else:
            worker.retiring = True
            fate = "It is killed" + (" once the runs beside it have finished." if len(worker.attempts) > 1 else ".")
        log.warning("%r has not stopped %s after its abort. %s", attempt.duty.name, format_ms(TIME_TO_STOP), fate)
        self.review(worker)

    def _check_in(self, now: float) -> None:
        if now >= self._check_in_at:
            self._check_in_at = now + _CHECK_IN_INTERVAL
            for worker in {attempt.worker for attempt in self.attempts.values()}:
                worker.send([CheckIn()])
        self.wake_at = min(self.wake_at, self._check_in_at)

    def review(self, worker: Worker) -> None:
        """Bring a worker's guard, and its fate, into line with the attempts that it now has."""
        attempts = worker.attempts.values()
        if worker.guard is None:
            return
        worker.guard.set(min([attempt.deadline for attempt in attempts], default=NEVER))
        if not attempts:
            worker.idle_since = uptime()
            if worker.retiring:
                self._pool.dismiss(worker)
        elif worker.retiring and all(attempt.stubborn for attempt in attempts):
            worker.kill()

    def done(self, worker: Worker, done: Done) -> None:
        attempt = worker.attempts[done.key]
        if worker.lane == ISOLATED:
            attempt.done = done  # The lock is kept until the process, with any stray thread, is gone.
            self._pool.dismiss(worker)
        else:
            self._conclude(attempt, done)

    def exited(self, worker: Worker, how: str) -> None:
        now = uptime()
        expired = worker.guard is not None and now >= worker.guard.deadline - 1
        error = f"its worker {'was killed because a lease could not be renewed' if expired else how}"
        for attempt in list(worker.attempts.values()):
            self._conclude(attempt, attempt.done or Done(attempt.key, attempt.started, now, "lost", error=error))

    def _conclude(self, attempt: Attempt, done: Done) -> None:
        key, duty, cause = attempt.key, attempt.duty, attempt.cause
        del self.attempts[key], attempt.worker.attempts[key]
        if duty.plan is None:
            self.tasks_running[duty.name] -= 1
        status, error, to_store = done.status, done.error, self._clock.to_store
        if cause and done.ended >= cause.since:
            # Code that returns on its signal has not finished its work.
            status, error = cause.status, cause.reason
        backoff = None if done.no_retry else duty.backoff
        started, ended = to_store(done.started), to_store(done.ended)
        event = Finish(attempt.start.fence, status, started, ended, backoff, error, done.result, done.delay)
        self._ended(key, event, done.traceback)
