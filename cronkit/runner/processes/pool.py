"""Which worker an attempt goes to, and how many workers there are."""

import logging
import os
from collections import Counter
from collections.abc import Callable

from cronkit.durations import MINUTE, SECOND, format_ms
from cronkit.errors import UsageError
from cronkit.runner.processes.handle import Worker
from cronkit.uptime import NEVER, uptime
from cronkit.worker.protocol import Quit, Spec

log = logging.getLogger("cronkit")

ISOLATED = "isolated"
ALONE = "alone"
QUIT_TIME = 6 * SECOND
_IDLE_TIME = MINUTE
_LONGEST_BOOT = 5 * MINUTE
_MOST_FAILED_BOOTS = 3
_MOST_BOOTING = max(2, os.cpu_count() or 2)


def placement_of(spec: Spec, lease: int) -> str:
    """Which workers an attempt may go to. Only attempts with the same placement share one."""
    if spec.isolate:
        return ISOLATED
    if spec.plan and not spec.is_async and (spec.timeout or spec.plan.overlap == "replace"):
        return ALONE
    # A lease's end kills the whole worker, so its leases are within a factor of four: 10-40 s, 40-160 s, ...
    # Tasks stay apart from jobs, so that a backlog cannot take a job's share of the GIL.
    return f"{'jobs' if spec.plan else 'tasks'} {((lease * 16 // (10 * SECOND)).bit_length() + 1) // 2}"


class WorkerPool:
    def __init__(self, spawn: Callable[[], Worker], processes: int = 1, host: Worker | None = None) -> None:
        """`host` is the worker inside an embedding application. It takes everything that is not isolated."""
        self.workers: list[Worker] = [host] if host else []
        self._spawn, self._processes, self._host = spawn, processes, host
        self._expected: Counter[str] = Counter()
        self._failed_boots = 0
        self._spawn_after = 0.0
        self.wake_at = NEVER

    def available(self, placement: str) -> list[Worker]:
        """The workers that can take an attempt of this placement now. If it is not shared, each takes one.

        A worker may die at any moment, so a second call can give fewer.
        """
        if self._host and placement != ISOLATED:
            return [self._host] if self._host.ready else []
        free = [w for w in self.workers if w.usable and not w.load and w is not self._host]
        if placement == ISOLATED:
            return [worker for worker in free if worker.placement is None]
        # A placement keeps to its worker where it can, so that jobs find their module's state as they left it.
        free.sort(key=lambda worker: (worker.placement != placement, worker.placement is not None))
        if placement == ALONE:
            return free
        busy = [w for w in self.workers if w.usable and w.load and w.placement == placement]
        others = self._processes - len(busy)
        return sorted([*busy, *free[: max(others, 0)]], key=lambda worker: worker.load)

    def is_shared(self, placement: str) -> bool:
        return placement != ISOLATED and (placement != ALONE or self._host is not None)

    def expect(self, attempts: Counter[str]) -> None:
        """Say how many attempts each placement is about to have, so that their workers start ahead of them."""
        self._expected = attempts

    def resize(self, blocked: Counter[str]) -> None:
        """Start and retire workers. `blocked` counts the attempts that are due and have nowhere to go."""
        now, self.wake_at = uptime(), NEVER
        own = [w for w in self.workers if w is not self._host and not w.is_leaving and not w.frozen]
        booting = sum(not worker.ready for worker in own)
        fresh = sum(worker.placement is None for worker in own)
        busy = Counter(worker.placement or "" for worker in own if worker.load)
        demand = self._expected | blocked | busy
        wanted = 0 if self._host else sum(self._processes for placement in demand if self.is_shared(placement))
        wanted += demand[ISOLATED] + (0 if self._host else busy[ALONE] + (self._expected | blocked)[ALONE])
        wanted = max(wanted, 0 if self._host else 1)  # Hooks and triggers need one at any time.
        waiting = sum(n if not self.is_shared(placement) else not self._host for placement, n in blocked.items())
        missing = max(wanted - len(own), demand[ISOLATED] - fresh, waiting - booting)
        for _ in range(min(missing, _MOST_BOOTING - booting)):
            if now < self._spawn_after:
                self.wake_at = self._spawn_after
                break
            self.add()
        idle = [w for w in own if w.ready and not w.load and now - w.idle_since > _IDLE_TIME]
        spare_fresh = [worker for worker in idle if worker.placement is None][demand[ISOLATED] :]
        surplus = [*spare_fresh, *(worker for worker in reversed(idle) if worker.placement is not None)]
        for worker in surplus[: max(len(own) - wanted, 0)]:
            self.dismiss(worker)
        for worker in own:
            if not worker.ready and now - worker.idle_since > _LONGEST_BOOT:
                log.error("A worker has been loading the app for %s, so it is killed.", format_ms(_LONGEST_BOOT))
                worker.kill()
        for worker in self.workers:
            if now >= worker.kill_at:
                worker.kill_at = NEVER
                worker.kill()
            self.wake_at = min(self.wake_at, worker.kill_at)

    @property
    def cannot_boot(self) -> bool:
        return self._failed_boots >= _MOST_FAILED_BOOTS

    def keep_one_free(self) -> None:
        """For hooks, in case every busy worker has to be killed."""
        if not self._host and all(worker.load for worker in self.workers) and uptime() >= self._spawn_after:
            self.add()

    def add(self) -> None:
        try:
            self.workers.append(self._spawn())
        except (OSError, UsageError) as error:
            log.error("A worker could not be started: %s", error)
            self._boot_failed()

    def assign(self, worker: Worker, placement: str, attempts: int) -> None:
        worker.placement, worker.load = placement, worker.load + attempts
        worker.retiring |= placement == ISOLATED

    def release(self, worker: Worker) -> None:
        """One of its attempts has ended."""
        worker.load -= 1
        if not worker.load:
            worker.idle_since = uptime()
            if worker.retiring and worker is not self._host:
                self.dismiss(worker)

    def retire(self, worker: Worker) -> None:
        """Give it no more attempts, and dismiss it when it has none."""
        worker.retiring = True
        if not worker.load:
            self.dismiss(worker)

    def dismiss_idle(self) -> None:
        for worker in self.workers:
            if worker is not self._host and not worker.load:
                self.dismiss(worker)

    def dismiss(self, worker: Worker) -> None:
        """Have it finish its hooks and exit."""
        if worker.kill_at == NEVER:
            worker.retiring, worker.kill_at = True, uptime() + QUIT_TIME
            self.wake_at = min(self.wake_at, worker.kill_at)
            if (worker.ready and not worker.frozen) or worker is self._host:
                worker.send([Quit()])
            else:
                worker.kill()

    def booted(self, worker: Worker) -> None:
        worker.ready, worker.idle_since, self._failed_boots = True, uptime(), 0

    def remove(self, worker: Worker, how: str) -> None:
        self.workers.remove(worker)
        worker.close()
        if not worker.ready and worker.kill_at == NEVER:
            log.error("A worker %s while loading the app. Another will be started.", how)
            self._boot_failed()

    def _boot_failed(self) -> None:
        self._spawn_after = self.wake_at = uptime() + min(100 * 2**self._failed_boots, 5 * SECOND)
        self._failed_boots = min(self._failed_boots + 1, 10)
