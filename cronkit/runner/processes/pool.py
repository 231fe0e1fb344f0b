"""The workers, and which of them an attempt goes to."""

import logging
from collections import defaultdict

from cronkit.durations import MINUTE, SECOND
from cronkit.errors import UsageError
from cronkit.runner.processes.budget import MEGABYTE, Budget
from cronkit.runner.processes.handle import Worker
from cronkit.runner.processes.placement import FREQUENT, HOOKS, TASK_RANK, Placement
from cronkit.runner.processes.spawner import Spawner
from cronkit.uptime import NEVER, uptime
from cronkit.worker.protocol import Quit

log = logging.getLogger("cronkit")

QUIT_TIME = 6 * SECOND
_TIME_TO_START = 5
"""Jobs that have just been sent have the processors for this long, before workers are started for later ones."""
_MOST_FAILED_BOOTS = 3
_SHARE_FOR_FREQUENT = 0.75
"""The rest of the budget is kept for a rare job that comes while frequent ones are running."""


class Demand:
    """Work that has no worker yet."""

    def __init__(self) -> None:
        self.own = 0
        """How many processes it is to have to itself."""
        self.groups: set[str] = set()
        self.is_over_budget = False
        """Some of it cannot share a worker, and must wait for a process to end."""

    def __bool__(self) -> bool:
        return bool(self.own or self.groups or self.is_over_budget)


class WorkerPool:
    def __init__(
        self, spawner: Spawner, processes: int = 1, memory: int | None = None, host: Worker | None = None
    ) -> None:
        """`host` is the worker inside an embedding application. It takes everything that is not isolated."""
        self.workers: list[Worker] = [host] if host else []
        self.spawner, self.host, self.budget = spawner, host, Budget(memory)
        self.wake_at = NEVER
        self._processes = processes
        self._failed_boots, self._warned_at = 0, -NEVER
        self.spawn_after = 0.0
        """After a worker failed to start."""
        self.quiet_until = 0.0

    # Choosing workers. One may die at any moment, so a second call can give fewer.

    def gives_own(self, placement: Placement) -> bool:
        return placement.is_isolated if self.host else placement.wants_own

    def shared(self, placement: Placement, blocked: Demand) -> list[Worker]:
        """The workers that such attempts can share now. If there is none, that is noted in `blocked`."""
        if self.host:
            return [self.host] if self.host.ready else []
        usable = [worker for worker in self.workers if worker.usable]
        chosen = [w for w in usable if w.placement and w.placement.group == placement.group and not w.owner]
        if (lacking := self.workers_for(placement.group) - len(chosen)) > 0:
            spare = self._fresh() or ([w for w in usable if not w.load] if self.cannot_boot and not chosen else [])
            chosen += spare[:lacking]
        if not chosen and placement.group:
            blocked.groups.add(placement.group)
        return sorted(chosen, key=lambda worker: worker.load)

    def workers_for(self, group: str | None) -> int:
        return 1 if group == HOOKS.group else self._processes

    def own(self, placement: Placement, names: list[str], blocked: Demand) -> tuple[dict[int, Worker], int]:
        """Processes for attempts of these jobs to have to themselves, by their place in the list.

        Also how many more of them will soon have one, which is added to `blocked`.
        """
        given, idle = self.their_own(placement, names)
        rest = [index for index in range(len(names)) if index not in given]
        if not rest:
            return given, 0
        fresh = self._fresh()
        new = min(len(rest), max(self.room(placement) - blocked.own, 0))
        if self.cannot_boot:
            new = min(new, len(fresh))
        # Past the budget, a process that is idle serves another job.
        reused = [w for w in idle if w.placement and (not placement.group or w.placement.rank >= placement.rank)]
        reused = [] if placement.is_isolated else sorted(reused, key=lambda w: w.idle_since)[: len(rest) - new]
        if placement.group is None:
            busy = [worker for worker in self.workers if worker.owner and worker.load]
            # Jobs that could have shared never leave it with no process at all.
            least = all(worker.placement and worker.placement.group for worker in busy)
            room = max(self.budget.room(busy, self.budget.most), least) - len(given) - len(reused) - blocked.own
            new = max(new, min(len(rest) - len(reused), room))
            if not (given or reused or new or blocked.own):
                self._note_over_budget(names[0], blocked)
        given.update(zip(rest, [*reused, *fresh[:new]], strict=False))
        blocked.own += (waiting := max(new - len(fresh), 0))
        return given, waiting

    def _note_over_budget(self, name: str, blocked: Demand) -> None:
        blocked.is_over_budget = True
        if (now := uptime()) >= self._warned_at + MINUTE:
            self._warned_at = now
            log.warning("%r waits for a process, as the memory budget is used up. See --memory.", name)

    def their_own(self, placement: Placement, names: list[str]) -> tuple[dict[int, Worker], list[Worker]]:
        """The idle processes that these jobs last had, and the other idle ones."""
        by_owner: dict[str, list[Worker]] = defaultdict(list)
        for worker in self.workers:
            if worker.owner and not worker.load and worker.usable:
                by_owner[worker.owner].append(worker)
        theirs = {} if placement.is_isolated else {i: by_owner[n].pop() for i, n in enumerate(names) if by_owner.get(n)}
        return theirs, [worker for workers in by_owner.values() for worker in workers]

    def _fresh(self) -> list[Worker]:
        return [worker for worker in self.workers if worker.placement is None and worker.usable and not worker.is_host]

    def room(self, placement: Placement) -> int:
        share = _SHARE_FOR_FREQUENT if placement.rank >= FREQUENT else 1
        owned = [worker for worker in self.workers if worker.owner and (worker.load or not worker.is_leaving)]
        return self.budget.room(owned, self.budget.usual * share)

    def assign(self, worker: Worker, placement: Placement, attempts: int, owner: str | None = None) -> None:
        worker.placement, worker.owner, worker.load = placement, owner, worker.load + attempts
        worker.retiring |= placement.is_isolated
        if owner and placement.rank != TASK_RANK:
            self.quiet_until = uptime() + _TIME_TO_START

    def release(self, worker: Worker) -> None:
        """One of its attempts has ended."""
        worker.load -= 1
        if not worker.load:
            worker.idle_since = uptime()
            if worker.retiring and not worker.is_host:
                self.dismiss(worker)

    def replace_if_large(self, worker: Worker) -> None:
        """After attempts have ended on it."""
        if worker.usable and self.budget.has_grown_large(worker):
            which = f"The process of {worker.owner!r}" if worker.owner else "A shared worker"
            log.info("%s has grown by %d MB, so it is replaced. See --memory.", which, worker.growth // MEGABYTE)
            self.retire(worker)

    # Their coming and going.

    @property
    def cannot_boot(self) -> bool:
        return self._failed_boots >= _MOST_FAILED_BOOTS

    def add(self) -> None:
        try:
            self.workers.append(self.spawner.spawn())
        except (OSError, UsageError) as error:
            log.error("A worker could not be started: %s", error)
            self._boot_failed()

    def retire(self, worker: Worker) -> None:
        """Give it no more attempts, and dismiss it when it has none."""
        worker.retiring = True
        if not worker.load:
            self.dismiss(worker)

    def forget_code(self) -> None:
        """The app has new code, which the template and the idle workers lack."""
        self.spawner.drop_template()
        for worker in self.workers:
            if not worker.is_host and not worker.load:
                self.dismiss(worker)

    def dismiss(self, worker: Worker) -> None:
        """Have it finish its hooks and exit."""
        if worker.kill_at == NEVER:
            worker.retiring, worker.kill_at = True, uptime() + QUIT_TIME
            self.wake_at = min(self.wake_at, worker.kill_at)
            if worker.is_host or (worker.ready and not worker.is_frozen()):
                worker.send([Quit()])
            else:
                worker.kill()

    def kill_overdue(self) -> None:
        """Those that were dismissed and have not exited."""
        now, self.wake_at = uptime(), NEVER
        for worker in self.workers:
            if now >= worker.kill_at:
                worker.kill_at = NEVER
                worker.kill()
            self.wake_at = min(self.wake_at, worker.kill_at)

    def booted(self, worker: Worker) -> None:
        worker.ready, worker.idle_since = True, uptime()
        if not worker.is_host:
            self._failed_boots = 0
            self.budget.note_start(worker, self.spawner.template)

    def became_template(self, worker: Worker) -> None:
        if not worker.killed:
            self.workers.remove(worker)
            self.spawner.adopt_template(worker)

    def remove(self, worker: Worker, how: str) -> None:
        self.spawner.exited(worker)
        if worker in self.workers:
            self.workers.remove(worker)
            if not worker.ready and worker.kill_at == NEVER:
                if not self.cannot_boot:
                    log.error("A worker %s while starting. Another will be started.", how)
                self._boot_failed()

    def _boot_failed(self) -> None:
        if uptime() < self.spawn_after:  # Those that were started together fail together.
            return
        self.spawn_after = self.wake_at = uptime() + min(100 * 2**self._failed_boots, 5 * SECOND)
        self._failed_boots = min(self._failed_boots + 1, 10)

    def close(self) -> None:
        for worker in self.workers:
            worker.kill()
        self.spawner.close()
