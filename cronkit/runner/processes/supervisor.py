"""Starting attempts, and seeing that they stop: by their signal first, then by force."""

import logging

from cronkit.durations import SECOND, format_ms
from cronkit.policy.events import HandBack
from cronkit.policy.leases import TIME_TO_STOP
from cronkit.policy.outcomes import StopRequest
from cronkit.policy.records import Outcome
from cronkit.runner.processes.active import ActiveAttempts
from cronkit.runner.processes.attempt import ActiveAttempt
from cronkit.runner.processes.handle import Worker
from cronkit.runner.processes.placement import Placement
from cronkit.runner.processes.pool import WorkerPool
from cronkit.runner.state.result_writer import ResultWriter
from cronkit.storage.output import Text
from cronkit.uptime import NEVER, uptime
from cronkit.worker.capture import Capture
from cronkit.worker.protocol import Done, Poll, ShowStack, Stack, Stop

log = logging.getLogger("cronkit")

LEASE_ENDING = "its lease could not be renewed"
_VERBS = {"timed out": "has timed out", "stuck": "is stuck"}
_POLL_INTERVAL = SECOND
_QUICK_EXIT = 50
_ANSWER_TIME = SECOND
_TIME_TO_KILL_SUBPROCESSES = SECOND // 2
"""A shared worker does that itself, which may spare it."""
_TOO_SLOW = "%r was handed back unstarted, as the claim took most of its %s lease. If this recurs, lengthen the lease."


class Supervisor:
    def __init__(self, pool: WorkerPool, active: ActiveAttempts, results: ResultWriter) -> None:
        self.active, self.attempts = active, active.by_key
        self.wake_at = NEVER
        self.lease_failed_at = -NEVER
        """When this runner was last too late to renew a lease, or to start an attempt under one."""
        self._pool, self._results = pool, results
        self._poll_at = 0.0

    # Starting.

    def start(self, worker: Worker, placement: Placement, attempts: list[ActiveAttempt], *, alone: bool) -> None:
        """Start claimed attempts, or hand them back if they could not be stopped in time."""
        soonest, first = min([attempt.deadline for attempt in attempts]), attempts[0]
        if not self._can_stop(worker, first, soonest):
            for attempt in attempts:
                self._results.add(attempt.key, HandBack(attempt.start.fence))
            return
        now = uptime()
        if alone:
            first.start.is_alone = True
            first.output = worker.capture = Capture() if first.spec.capture else None
        worker.send([attempt.start for attempt in attempts])
        self.active.add(worker, placement, attempts, now, alone=alone)
        self.wake_at = min(self.wake_at, now + _POLL_INTERVAL, soonest - SECOND)
        for attempt in attempts:
            if attempt.spec.timeout:
                attempt.timeout_at = now + attempt.spec.timeout
                self.wake_at = min(self.wake_at, attempt.timeout_at)

    def _can_stop(self, worker: Worker, attempt: ActiveAttempt, deadline: float) -> bool:
        """Arm the worker's guard. The time is looked at first, since a deadline that has passed kills the worker."""
        if uptime() >= deadline - attempt.margin:
            self.lease_failed_at = uptime()
            log.warning(_TOO_SLOW, attempt.spec.name, format_ms(attempt.lease))
            return False
        self.arm_guard(worker, deadline)
        if not worker.guard.confirm():
            if not worker.guard.has_expired and not worker.killed:
                log.error("A worker's guard does not answer, so the worker is being replaced.")
            self.lease_failed_at = uptime()
            self._pool.retire(worker)
        elif worker.is_frozen():
            self._pool.retire(worker)
        return worker.usable

    # Stopping.

    def stop(self, attempt: ActiveAttempt, status: Outcome, reason: str, due: float = NEVER) -> None:
        """`due` is when this should have happened, which a call to a failing store may have put off."""
        if attempt.stop_request:
            return
        now, worker = uptime(), attempt.worker
        attempt.stop_request, attempt.kill_at = StopRequest(status, reason, now), min(now, due) + TIME_TO_STOP
        if attempt.has_result and attempt.done and not attempt.awaits_exit:
            attempt.wanted_at = NEVER
            fate = "Its subprocesses are stopped, and the rest goes on" if worker.is_host else "Its process is ended"
            log.warning(
                "%r has returned, but left %s running. %s, because %s. "
                "Wait for such work or close its pool in the job, or start it in a startup hook if it is to live on.",
                *(attempt.spec.name, attempt.done.leftovers, fate, reason),
            )
        if worker.owner:
            attempt.answer_by = now + _ANSWER_TIME
        else:
            attempt.kill_at += _TIME_TO_KILL_SUBPROCESSES
        if status == "timed_out":
            worker.send([ShowStack(attempt.key, "timed out")])
        worker.send([Stop(attempt.key, reason)])
        self.wake_at = min(self.wake_at, attempt.kill_at, attempt.answer_by)

    def stopping(self, attempt: ActiveAttempt) -> None:
        attempt.answer_by = NEVER

    def show_stack(self, attempt: ActiveAttempt, stack: Stack) -> None:
        if stack.text:
            log.warning("%r %s here:\n%s", attempt.spec.name, _VERBS[stack.words], stack.text)
            self.active.printed(attempt, Text(f"{stack.words.capitalize()} here:\n{stack.text}\n"))

    def make_way_by(self, attempt: ActiveAttempt, time: float, *, is_needed: bool) -> None:
        """For an attempt that has only leftovers. `is_needed` says that another attempt waits for the lock."""
        attempt.wanted_at, attempt.is_needed, self.wake_at = time, is_needed, min(self.wake_at, time)

    def make_room(self) -> None:
        """Other work waits for a process, so one that has only leftovers is ended."""
        held = [attempt for attempt in self.attempts.values() if attempt.has_result and attempt.worker.owner]
        if held and not any(attempt.stop_request or attempt.awaits_exit for attempt in held):
            self.stop(held[0], "aborted", "other work needs its memory")

    def lock_was_lost(self, attempt: ActiveAttempt) -> None:
        """Another runner may start the job at any moment, so the code gets no time to stop."""
        if not attempt.lock_is_lost:
            attempt.lock_is_lost = True
            self.stop(attempt, "lost", "its lock has passed to another runner")
            attempt.worker.kill()
            if attempt.worker.is_host:
                attempt.deadline = uptime()
                self.update_guard(attempt.worker)

    def enforce_deadlines(self) -> None:
        now = uptime()
        if now < self.wake_at:
            return
        self.wake_at = NEVER
        for attempt in self.attempts.values():
            self._enforce(attempt, now)
        if self.attempts:
            self._poll_workers(now)

    def _enforce(self, attempt: ActiveAttempt, now: float) -> None:
        if now >= attempt.timeout_at:
            attempt.timeout_at, attempt.is_urgent = NEVER, True
            self.stop(attempt, "timed_out", f"timed out after {format_ms(attempt.spec.timeout or 0)}")
            self.update_guard(attempt.worker)
        if now >= attempt.deadline - attempt.margin:
            self.lease_failed_at = now
            self.stop(attempt, "lost", LEASE_ENDING)
        else:
            self.wake_at = min(self.wake_at, attempt.deadline - attempt.margin)
        if now >= attempt.store_at and attempt.done:
            attempt.store_at = NEVER
            self.active.keep_lock(attempt, attempt.done)
        if now >= attempt.wanted_at:
            self._make_way(attempt, now)
        if now >= attempt.answer_by:  # Something holds the worker's GIL.
            attempt.answer_by = NEVER
            attempt.was_disturbed = attempt.worker.stop_from_outside(show_stack=attempt.is_urgent and not attempt.done)
        if now >= attempt.kill_at:
            self._stop_was_ignored(attempt)
        times = attempt.timeout_at, attempt.store_at, attempt.wanted_at, attempt.answer_by, attempt.kill_at
        self.wake_at = min(self.wake_at, *times)

    def _make_way(self, attempt: ActiveAttempt, now: float) -> None:
        attempt.wanted_at, is_needed = NEVER, attempt.is_needed
        if not attempt.stop_request:
            attempt.is_urgent = is_needed
            self.stop(attempt, "aborted", "the next attempt is due" if is_needed else "its run is over")
        elif is_needed and not (attempt.is_urgent or attempt.spec.timeout):  # With one, its neighbours will end too.
            attempt.is_urgent, attempt.kill_at = True, now + TIME_TO_STOP

    def _stop_was_ignored(self, attempt: ActiveAttempt) -> None:
        attempt.kill_at, attempt.ignores_stop, worker = NEVER, True, attempt.worker
        if worker.is_host:
            fate = "It keeps its lock until it returns; isolate=True would let it be killed."
        else:
            self._pool.retire(worker)
            self.update_guard(worker)
            fate = "It is killed" + ("." if worker.killed else " once the runs beside it have finished.")
        if not attempt.awaits_exit:
            log.warning("%r has not stopped %s after its abort. %s", attempt.spec.name, format_ms(TIME_TO_STOP), fate)

    def _poll_workers(self, now: float) -> None:
        if now >= self._poll_at:
            self._poll_at = now + _POLL_INTERVAL
            for worker in self.active.workers():
                worker.send([Poll()])
                self.active.pipes_printed(worker)
        self.wake_at = min(self.wake_at, self._poll_at)

    def arm_guard(self, worker: Worker, deadline: float) -> None:
        """Have the worker killed by then at the latest, until `update_guard`."""
        if deadline < worker.guard.deadline:
            worker.guard.set(deadline)

    def update_guard(self, worker: Worker) -> None:
        """Set the guard for the attempts that the worker now has, and end the worker if they need that."""
        attempts = self.active.on(worker)
        worker.guard.set(min([attempt.deadline for attempt in attempts], default=NEVER))
        if not attempts or not worker.retiring or worker.is_host:
            return
        stubborn = [attempt for attempt in attempts if attempt.ignores_stop]
        healthy = [attempt for attempt in attempts if not (attempt.ignores_stop or attempt.awaits_exit)]
        if any(attempt.is_urgent for attempt in stubborn):
            healthy = [attempt for attempt in healthy if attempt.spec.backoff is None and not attempt.has_result]
        if not healthy:
            worker.kill() if stubborn else self._pool.dismiss(worker)

    # Ending.

    def done(self, attempt: ActiveAttempt, done: Done) -> None:
        is_plain = done.output is None and done.leftovers is None and done.signal_reason is None
        if is_plain and not attempt.worker.owner and not attempt.detached:
            self.active.end(attempt, done)  # The usual case, of which a burst has thousands.
            return
        attempt.done, attempt.timeout_at = done, NEVER
        if done.output:
            self.active.printed(attempt, done.output, final=True)
        if done.signal_reason is not None and not attempt.stop_request:  # The worker did not wait to be asked.
            status: Outcome = "lost" if done.signal_reason == LEASE_ENDING else "aborted"
            self.stop(attempt, status, done.signal_reason)
            attempt.stop_request = StopRequest(status, done.signal_reason, done.ended)
        if attempt.detached and not attempt.stop_request:
            attempt.detached = ()
        if done.leftovers is None:
            self.cleared(attempt, needs_exit=False)
        elif not attempt.stop_request:
            self.active.keep_lock(attempt, done)

    def cleared(self, attempt: ActiveAttempt, *, needs_exit: bool) -> None:
        worker, done = attempt.worker, attempt.done
        assert done
        if not (needs_exit or (worker.owner and (attempt.stop_request or attempt.spec.isolate))):
            self.active.end(attempt, done)
            return
        attempt.awaits_exit, attempt.answer_by = True, NEVER
        self._pool.retire(worker)
        if not attempt.stop_request and worker.owner:  # Most exits are quick, and then one write does.
            attempt.store_at = uptime() + _QUICK_EXIT
            self.wake_at = min(self.wake_at, attempt.store_at)
        elif worker.load > 1 and not (attempt.has_result and attempt.is_urgent):  # Its neighbours may take hours.
            attempt.kill_at, attempt.is_urgent, attempt.ignores_stop = NEVER, False, False
            self.active.keep_lock(attempt, done)

    def worker_exited(self, worker: Worker, how: str) -> None:
        attempts, now = list(self.active.on(worker)), uptime()
        if not attempts:
            return
        if worker.guard.has_expired:
            self.lease_failed_at, how = now, "was killed because a lease could not be renewed"
        elif culprit := next((attempt for attempt in attempts if attempt.ignores_stop), None):
            how = f"was killed to stop {culprit.spec.name!r}"
        for attempt in attempts:
            lost = Done(attempt.key, attempt.started, now, "lost", error=f"its worker {how}")
            self.active.end(attempt, attempt.done or lost, is_blameless=len(attempts) > 1 and not attempt.stop_request)
