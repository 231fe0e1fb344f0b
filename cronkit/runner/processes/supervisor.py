"""Starting attempts, and seeing that they stop: by their signal first, then by force."""

import logging
from collections import Counter
from collections.abc import Collection

from cronkit.durations import SECOND, format_ms
from cronkit.policy.events import Finish, HandBack
from cronkit.policy.outcomes import StopRequest, outcome
from cronkit.policy.records import Outcome
from cronkit.runner.processes.attempt import ActiveAttempt
from cronkit.runner.processes.handle import Worker
from cronkit.runner.processes.pool import ISOLATED, WorkerPool
from cronkit.runner.state.result_writer import ResultWriter
from cronkit.runner.store_clock import StoreClock
from cronkit.uptime import NEVER, uptime
from cronkit.worker.protocol import Done, Poll, Stop

log = logging.getLogger("cronkit")

TIME_TO_STOP = 5 * SECOND
LEASE_ENDING = "its lease could not be renewed"
_POLL_INTERVAL = SECOND
_TOO_SLOW = "%r was handed back unstarted, as the claim took most of its %s lease. If this recurs, lengthen the lease."


class Supervisor:
    def __init__(self, pool: WorkerPool, clock: StoreClock, results: ResultWriter) -> None:
        self.attempts: dict[str, ActiveAttempt] = {}
        self.tasks_running: Counter[str] = Counter()
        """By handler."""
        self.wake_at = NEVER
        self.lease_failed_at = -NEVER
        """When this runner was last too late to renew a lease, or to start an attempt under one."""
        self._pool, self._clock, self._results = pool, clock, results
        self._by_worker: dict[Worker, dict[str, ActiveAttempt]] = {}
        self._poll_at = 0.0

    def attempts_on(self, worker: Worker) -> Collection[ActiveAttempt]:
        return self._by_worker.get(worker, {}).values()

    def start(self, worker: Worker, placement: str, attempts: list[ActiveAttempt]) -> None:
        """Start claimed attempts, or hand them back if they could not be stopped in time."""
        soonest = min([attempt.deadline for attempt in attempts])
        if not self._can_stop(worker, attempts[0], soonest):
            for attempt in attempts:
                self._results.add(attempt.key, HandBack(attempt.start.fence))
            return
        now = uptime()
        worker.send([attempt.start for attempt in attempts])
        self._pool.assign(worker, placement, len(attempts))
        self.wake_at = min(self.wake_at, now + _POLL_INTERVAL, soonest - SECOND)
        on_worker = self._by_worker.setdefault(worker, {})
        for attempt in attempts:
            attempt.worker, attempt.started, spec = worker, now, attempt.spec
            self.attempts[attempt.key] = on_worker[attempt.key] = attempt
            if spec.plan is None:
                self.tasks_running[spec.name] += 1
            if spec.timeout:
                attempt.timeout_at = now + spec.timeout
                self.wake_at = min(self.wake_at, attempt.timeout_at)

    def _can_stop(self, worker: Worker, attempt: ActiveAttempt, deadline: float) -> bool:
        """Arm the worker's guard. The time is looked at first, since a deadline that has passed kills the worker."""
        if uptime() >= deadline - attempt.margin:
            self.lease_failed_at = uptime()
            log.warning(_TOO_SLOW, attempt.spec.name, format_ms(attempt.lease))
            return False
        self.arm_guard(worker, deadline)
        if worker.guard and not worker.guard.confirm():
            if not worker.guard.has_expired:
                log.error("A worker's guard does not answer, so the worker is being replaced.")
            self.lease_failed_at = uptime()
            self._pool.retire(worker)
        return worker.usable

    def stop(self, attempt: ActiveAttempt, status: Outcome, reason: str, due: float = NEVER) -> None:
        """`due` is when this should have happened, which a call to a failing store may have put off."""
        if attempt.stop_request is None:
            now = uptime()
            attempt.stop_request, attempt.kill_at = StopRequest(status, reason, now), min(now, due) + TIME_TO_STOP
            attempt.worker.send([Stop(attempt.key, reason)])
            self.wake_at = min(self.wake_at, attempt.kill_at)

    def lock_was_lost(self, attempt: ActiveAttempt) -> None:
        """Another runner may start the job at any moment, so the code gets no time to stop."""
        if not attempt.lock_is_lost:
            attempt.lock_is_lost = True
            self.stop(attempt, "lost", "its lock has passed to another runner")
            attempt.worker.kill()

    def enforce_deadlines(self) -> None:
        now = uptime()
        if now < self.wake_at:
            return
        self.wake_at = NEVER
        for attempt in self.attempts.values():
            if now >= attempt.timeout_at:
                self.stop(attempt, "timed_out", f"timed out after {format_ms(attempt.spec.timeout or 0)}")
            if now >= attempt.deadline - attempt.margin:
                self.lease_failed_at = now
                self.stop(attempt, "lost", LEASE_ENDING)
            if attempt.stop_request is None:
                self.wake_at = min(self.wake_at, attempt.timeout_at, attempt.deadline - attempt.margin)
            elif now < attempt.kill_at:
                self.wake_at = min(self.wake_at, attempt.kill_at)
            elif not attempt.ignores_stop and attempt.done is None:
                self._stop_was_ignored(attempt)
        if self.attempts:
            self._poll_workers(now)

    def _stop_was_ignored(self, attempt: ActiveAttempt) -> None:
        attempt.ignores_stop, worker = True, attempt.worker
        if worker.guard is None:
            fate = "It keeps its lock until it returns; isolate=True would let it be killed."
        else:
            self._pool.retire(worker)
            fate = "It is killed" + (" once the runs beside it have finished." if worker.load > 1 else ".")
        log.warning("%r has not stopped %s after its abort. %s", attempt.spec.name, format_ms(TIME_TO_STOP), fate)
        self.update_guard(worker)

    def _poll_workers(self, now: float) -> None:
        if now >= self._poll_at:
            self._poll_at = now + _POLL_INTERVAL
            for worker in self._by_worker:
                worker.send([Poll()])
        self.wake_at = min(self.wake_at, self._poll_at)

    def arm_guard(self, worker: Worker, deadline: float) -> None:
        """Have the worker killed by then at the latest, until `update_guard`."""
        if worker.guard and deadline < worker.guard.deadline:
            worker.guard.set(deadline)

    def update_guard(self, worker: Worker) -> None:
        """Set the guard for the attempts that the worker now has. If all of them ignore a stop, kill it at once."""
        if worker.guard:
            attempts = self.attempts_on(worker)
            worker.guard.set(min([attempt.deadline for attempt in attempts], default=NEVER))
            if attempts and all(attempt.ignores_stop for attempt in attempts):
                worker.kill()

    def done(self, attempt: ActiveAttempt, done: Done) -> None:
        if attempt.worker.placement == ISOLATED:
            attempt.done = done  # The lock is kept until the process, with any stray thread, is gone.
            self._pool.dismiss(attempt.worker)
        else:
            self._finish(attempt, done)

    def worker_exited(self, worker: Worker, how: str) -> None:
        now = uptime()
        if expired := worker.guard is not None and worker.guard.has_expired:
            self.lease_failed_at = now
        error = f"its worker {'was killed because a lease could not be renewed' if expired else how}"
        for attempt in list(self.attempts_on(worker)):
            self._finish(attempt, attempt.done or Done(attempt.key, attempt.started, now, "lost", error=error))

    def _finish(self, attempt: ActiveAttempt, done: Done) -> None:
        key, spec, worker, to_store = attempt.key, attempt.spec, attempt.worker, self._clock.to_store
        del self.attempts[key], self._by_worker[worker][key]
        self._pool.release(worker)
        if not worker.load:
            del self._by_worker[worker]
        if spec.plan is None:
            self.tasks_running[spec.name] -= 1
        status, error = outcome(done.status, done.error, done.ended, attempt.stop_request, done.signal_reason)
        backoff = None if done.no_retry else spec.backoff
        started, ended = to_store(done.started), to_store(done.ended)
        event = Finish(attempt.start.fence, status, started, ended, backoff, error, done.result, done.delay)
        self._results.add(key, event, done.traceback)
