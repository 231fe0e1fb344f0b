"""The attempts that this runner has, and passing on their output and results to be stored."""

import signal
from collections import Counter
from collections.abc import Collection

from cronkit.policy.events import Finish
from cronkit.policy.outcomes import stopped_as
from cronkit.runner.events import Traceback
from cronkit.runner.processes.attempt import ActiveAttempt
from cronkit.runner.processes.handle import Worker
from cronkit.runner.processes.placement import Placement
from cronkit.runner.processes.pool import WorkerPool
from cronkit.runner.state.output_writer import OutputWriter
from cronkit.runner.state.result_writer import ResultWriter
from cronkit.runner.store_clock import StoreClock
from cronkit.storage.output import Text
from cronkit.uptime import uptime
from cronkit.worker import family
from cronkit.worker.capture import Capture
from cronkit.worker.protocol import Done


class ActiveAttempts:
    def __init__(self, pool: WorkerPool, clock: StoreClock, results: ResultWriter, output: OutputWriter) -> None:
        self.by_key: dict[str, ActiveAttempt] = {}
        """With those that only keep their lock for their leftovers."""
        self.running = 0
        """How many have no result yet."""
        self.tasks_running: Counter[str] = Counter()
        """The same, by handler."""
        self._pool, self._clock, self._results, self._output = pool, clock, results, output
        self._by_worker: dict[Worker, dict[str, ActiveAttempt]] = {}

    def workers(self) -> Collection[Worker]:
        return self._by_worker

    def on(self, worker: Worker) -> Collection[ActiveAttempt]:
        return self._by_worker.get(worker, {}).values()

    def add(
        self, worker: Worker, placement: Placement, attempts: list[ActiveAttempt], now: float, *, alone: bool
    ) -> None:
        self._pool.assign(worker, placement, len(attempts), attempts[0].spec.name if alone else None)
        self.running += len(attempts)
        on_worker = self._by_worker.setdefault(worker, {})
        for attempt in attempts:
            attempt.worker, attempt.started = worker, now
            self.by_key[attempt.key] = on_worker[attempt.key] = attempt
            if attempt.spec.plan is None:
                self.tasks_running[attempt.spec.name] += 1

    def pipes_printed(self, worker: Worker) -> None:
        for attempt in self.on(worker) if worker.capture else ():
            self.printed(attempt)

    def printed(self, attempt: ActiveAttempt, more: Text | None = None, *, final: bool = False) -> None:
        if attempt.spec.capture:
            output = attempt.output = attempt.output or Capture()
            if more:
                output.extend(more)
            if output.has_news:
                self._output.add(attempt.start, output.text(), final=final)

    def end(self, attempt: ActiveAttempt, done: Done, is_blameless: bool = False) -> None:
        key, worker = attempt.key, attempt.worker
        if attempt.detached:
            family.send(family.with_descendants(attempt.detached, family.everything()), signal.SIGKILL)
            family.kill_sessions([process.pid for process in attempt.detached])
        del self.by_key[key], self._by_worker[worker][key]
        self._pool.release(worker)
        if not worker.load:
            del self._by_worker[worker]
            worker.capture = None
        if attempt.output:
            self.printed(attempt, final=True)
        if attempt.has_result:
            self._results.release(key, attempt.start.fence)
        else:
            self._pass_on_result(attempt, done, is_blameless and done.status == "lost", False)

    def keep_lock(self, attempt: ActiveAttempt, done: Done) -> None:
        if not attempt.has_result:
            attempt.has_result = True
            self._pass_on_result(attempt, done, is_blameless=False, keeps_lock=True)

    def _pass_on_result(self, attempt: ActiveAttempt, done: Done, is_blameless: bool, keeps_lock: bool) -> None:
        spec, to_store = attempt.spec, self._clock.to_store
        self.running -= 1
        if spec.plan is None:
            self.tasks_running[spec.name] -= 1
        status, error, ended = done.status, done.error, done.ended
        if (request := attempt.stop_request) and (
            verdict := stopped_as(request, ended, done.ran_to_end and not attempt.was_disturbed)
        ):
            (status, error), ended = verdict, uptime()
        backoff, fence = None if done.no_retry else spec.backoff, attempt.start.fence
        started, ended = to_store(done.started), to_store(ended)
        event = Finish(fence, status, started, ended, backoff, error, done.result, done.delay, is_blameless, keeps_lock)
        traceback = (
            Traceback(done.traceback, done.was_shown, spec.capture and not done.was_rewritten)
            if done.traceback
            else None
        )
        self._results.add(attempt.key, event, traceback)
