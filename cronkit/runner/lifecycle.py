"""The two ways to drive a coordinator, for ever or through what is due, and the way that both end."""

import logging
from collections.abc import Callable
from contextlib import suppress

from cronkit.durations import SECOND, format_ms
from cronkit.errors import CronkitError, StoreUnavailable, UsageError
from cronkit.policy.leases import TIME_TO_STOP
from cronkit.runner.coordinator import Coordinator, Mode
from cronkit.runner.reporting.event_counter import EventCounter
from cronkit.storage.summary import Summary, save_summary
from cronkit.uptime import NEVER, uptime

log = logging.getLogger("cronkit")

DEFAULT_GRACE = 20 * SECOND
TIME_AFTER_GRACE = TIME_TO_STOP + 2 * SECOND
"""For code to stop, for its results to be stored and for their hooks to be called."""
_LONGEST_OUTAGE = 5 * SECOND
_LEAST_TIME_FOR_HOOKS = 2 * SECOND
_TIME_FOR_URLS = 5 * SECOND


class Lifecycle:
    def __init__(self, coordinator: Coordinator, grace: int = DEFAULT_GRACE) -> None:
        self.coordinator, self._grace = coordinator, grace
        self.abort_at = NEVER
        """When the grace period ends."""

    def request_stop(self, grace: int | None = None) -> None:
        """Safe from any thread or signal handler."""
        self.abort_at = min(self.abort_at, uptime() + (self._grace if grace is None else grace))
        self.coordinator.inbox.wake()

    def run_forever(self) -> None:
        try:
            while self.abort_at == NEVER:
                self.coordinator.turn()
        finally:
            self.close()

    def run_once(self, counter: EventCounter) -> Summary:
        """`counter` is one of the coordinator's observers."""
        coordinator = self.coordinator
        try:
            next_due = self.run_due()
        finally:
            self.close()
        summary = counter.summary(coordinator.cutoff, next_due)
        if coordinator.cutoff:
            save_summary(coordinator.connection.store, summary)
        if reason := coordinator.throttle.reason:
            raise StoreUnavailable(reason)
        return summary

    def run_due(self) -> int | None:
        """Run what is due now, and return the time of the next thing. It may be called again before `close`."""
        coordinator = self.coordinator
        coordinator.enter(Mode.LOAD)
        self._turn_until(lambda: coordinator.is_idle)
        if self.abort_at != NEVER:
            return None
        coordinator.enter(Mode.RUN_DUE)
        self._turn_until(
            lambda: (
                coordinator.is_idle
                and not coordinator.supervisor.attempts
                and coordinator.next_due() > coordinator.cutoff
            )
        )
        coordinator.reports.flush()
        if coordinator.connection.up:
            coordinator.tasks.refresh()
        return None if (time := coordinator.next_due()) == NEVER else int(time)

    def _turn_until(self, finished: Callable[[], bool]) -> None:
        coordinator, give_up_at = self.coordinator, NEVER
        while self.abort_at == NEVER:
            wake_at = coordinator.work()
            if finished():
                return
            if coordinator.pool.cannot_boot and coordinator.is_idle and not coordinator.supervisor.attempts:
                self.request_stop(grace=0)
                raise UsageError("Workers keep failing to load the app, as the log shows. What is due stays stored.")
            self._limit_leftovers()
            error = None if coordinator.supervisor.attempts else coordinator.connection.error
            give_up_at = min(give_up_at, uptime() + _LONGEST_OUTAGE) if error else NEVER
            if error and uptime() >= give_up_at:
                self.request_stop(grace=0)
                raise error
            coordinator.wait(min(wake_at, give_up_at))

    def _limit_leftovers(self) -> None:
        """Their next attempt may be a day away, and is not this call's to wait for."""
        supervisor = self.coordinator.supervisor
        for attempt in supervisor.attempts.values() if len(supervisor.attempts) > supervisor.active.running else ():
            if attempt.has_result and attempt.done and uptime() >= attempt.done.ended + self._grace:
                supervisor.stop(attempt, "aborted", "all that was due has run")

    def close(self) -> None:
        """Start nothing new, let attempts finish or stop them, store their results and dismiss the workers."""
        self.request_stop()
        coordinator = self.coordinator
        coordinator.enter(Mode.DRAIN)
        try:
            self._drain()
            # Embedded code may have outlasted the stop, and its result is still wanted.
            self.abort_at = max(self.abort_at, uptime() - TIME_TO_STOP)
            self._save_results()
            self._deliver_alerts()
            self._sign_off()
            self._dismiss_workers()
        finally:
            coordinator.connection.close()
            coordinator.delivery.close()
            if coordinator.health:
                coordinator.health.remove()
            coordinator.pool.close()

    def _drain(self) -> None:
        coordinator, supervisor = self.coordinator, self.coordinator.supervisor
        if supervisor.attempts:
            wait = format_ms(round(max(self.abort_at - uptime(), 0) / 100) * 100)
            left = sorted(attempt.spec.name for attempt in supervisor.attempts.values() if attempt.has_result)
            also = f", and for what {', '.join(left[:5])} left running" if left else ""
            log.info("Stopping. Waiting up to %s for %d running%s.", wait, supervisor.active.running, also)
        while supervisor.attempts:
            in_grace = uptime() < self.abort_at
            for attempt in () if in_grace else supervisor.attempts.values():
                supervisor.stop(attempt, "interrupted", "the runner was shut down", self.abort_at)
            coordinator.turn(self.abort_at if in_grace else NEVER)

    def _deadline(self) -> float:
        return self.abort_at + TIME_AFTER_GRACE

    def _save_results(self) -> None:
        coordinator = self.coordinator
        while True:
            coordinator.reports.flush()
            if not self._has_unsaved_work() or uptime() >= self._deadline():
                break
            wake_at = coordinator.work()
            if self._has_unsaved_work():
                coordinator.wait(min(wake_at, self._deadline()))
        if unsaved := len(coordinator.results.unsaved):
            log.error("The results of %d attempts could not be stored. They will be recorded as lost.", unsaved)

    def _has_unsaved_work(self) -> bool:
        coordinator = self.coordinator
        has_results = coordinator.results.unsaved or coordinator.cache.has_unconfirmed_claims
        return bool(has_results or coordinator.delivery.hooks.has_unsent) or coordinator.output.save_at != NEVER

    def _deliver_alerts(self) -> None:
        """Hooks get what is left of the grace period. Alerts that remain are stored, for another runner."""
        coordinator, began = self.coordinator, uptime()

        def deadline() -> float:
            if not coordinator.delivery.awaits_hooks:
                return min(began + _TIME_FOR_URLS, self._deadline())
            grace_ends = self.abort_at if coordinator.connection.up else 0
            return min(max(grace_ends, began + _LEAST_TIME_FOR_HOOKS), self._deadline())

        while coordinator.delivery.is_busy and uptime() < deadline():
            wake_at = coordinator.work()
            if coordinator.delivery.is_busy:
                coordinator.wait(min(wake_at, deadline()))
        if left := coordinator.delivery.undelivered:
            log.warning("Alerts that are not yet delivered, and stay stored for the next runner: %s.", f"{left:,}")

    def _sign_off(self) -> None:
        if self.coordinator.connection.up:
            with suppress(CronkitError):  # Failing that, the entry lapses by itself.
                self.coordinator.heartbeat.sign_off()

    def _dismiss_workers(self) -> None:
        pool = self.coordinator.pool
        for worker in pool.workers:
            pool.dismiss(worker)
        last_kill = max([worker.kill_at for worker in pool.workers], default=0)
        while pool.workers and uptime() < (deadline := min(last_kill, self._deadline())):
            self.coordinator.wait(deadline)
