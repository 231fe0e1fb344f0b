"""Which worker an attempt goes to, and how many workers there are."""

import logging
from collections import defaultdict
from collections.abc import Iterable

from cronkit.durations import MINUTE, SECOND, format_ms
from cronkit.errors import UsageError
from cronkit.runner.processes.budget import MEGABYTE, Budget
from cronkit.runner.processes.handle import Worker
from cronkit.runner.processes.placement import FREQUENT, HOOKS, Placement
from cronkit.runner.processes.spawner import Spawner
from cronkit.uptime import NEVER, uptime
from cronkit.worker.protocol import Quit

log = logging.getLogger("cronkit")

QUIT_TIME = 6 * SECOND
_IDLE_TIME = MINUTE
_IDLE_TIME_OVER_BUDGET = 2 * SECOND
_TIME_TO_START = 5
"""Attempts that have just been sent have the processors for this long, before workers are started for later ones."""
_LONGEST_BOOT = 5 * MINUTE
_MOST_FAILED_BOOTS = 3
_SHARE_FOR_FREQUENT = 0.75
"""The rest of the budget is kept for a rare job that comes while frequent ones are running."""


class Demand:
    """Work that has no worker yet."""

    def __init__(self) -> None:
        self.own = 0
        """How many processes it is to have to itself."""
        self.groups: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self.own or self.groups)


class WorkerPool:
    def __init__(
        self, spawner: Spawner, processes: int = 1, memory: int | None = None, host: Worker | None = None
    ) -> None:
        """`host` is the worker inside an embedding application. It takes everything that is not isolated."""
        self.workers: list[Worker] = [host] if host else []
        self.spawner, self.host, self.budget = spawner, host, Budget(memory)
        self.wake_at = NEVER
        self.wants_spare = host is None
        """For work that nothing foretells, such as a trigger."""
        self.wants_hooks_worker = False
        self._processes = processes
        self._expected = Demand()
        self._kept: set[Worker] = set()
        self._kept_groups: set[str | None] = set()
        self._failed_boots = 0
        self._spawn_after = self._quiet_until = self._needed_at = 0.0

    # Choosing workers. One may die at any moment, so a second call can give fewer.

    def gives_own(self, placement: Placement) -> bool:
        return placement.is_isolated if self.host else placement.wants_own

    def shared(self, placement: Placement, blocked: Demand) -> list[Worker]:
        """The workers that such attempts can share now. If there is none, that is noted in `blocked`."""
        if self.host:
            return [self.host] if self.host.ready else []
        usable = [worker for worker in self.workers if worker.usable]
        chosen = [w for w in usable if w.placement and w.placement.group == placement.group and not w.owner]
        if (lacking := self._workers_for(placement.group) - len(chosen)) > 0:
            spare = self._fresh() or ([w for w in usable if not w.load] if self.cannot_boot and not chosen else [])
            chosen += spare[:lacking]
        if not chosen and placement.group:
            blocked.groups.add(placement.group)
        return sorted(chosen, key=lambda worker: worker.load)

    def _workers_for(self, group: str | None) -> int:
        return 1 if group == HOOKS.group else self._processes

    def own(self, placement: Placement, names: list[str], blocked: Demand) -> tuple[dict[int, Worker], int]:
        """Processes for attempts of these jobs to have to themselves, by their place in the list.

        Also how many more of them will soon have one, which is added to `blocked`.
        """
        given, idle = self._their_own(placement, names)
        rest = [index for index in range(len(names)) if index not in given]
        if not rest:
            return given, 0
        fresh = self._fresh()
        new = min(len(rest), max(self._room(placement) - blocked.own, 0))
        if self.cannot_boot:
            new = min(new, len(fresh))
        # Past the budget, a process that is idle serves another job.
        reused = [w for w in idle if w.placement and (not placement.group or w.placement.rank >= placement.rank)]
        reused = [] if placement.is_isolated else sorted(reused, key=lambda w: w.idle_since)[: len(rest) - new]
        if placement.group is None:
            busy = [worker for worker in self.workers if worker.owner and worker.load]
            room = self.budget.room(busy, self.budget.most) - len(given) - len(reused) - blocked.own
            new = max(new, min(len(rest) - len(reused), room))
        given.update(zip(rest, [*reused, *fresh[:new]], strict=False))
        blocked.own += (waiting := max(new - len(fresh), 0))
        return given, waiting

    def _their_own(self, placement: Placement, names: list[str]) -> tuple[dict[int, Worker], list[Worker]]:
        """The idle processes that these jobs last had, and the other idle ones."""
        by_owner: dict[str, list[Worker]] = defaultdict(list)
        for worker in self.workers:
            if worker.owner and not worker.load and worker.usable:
                by_owner[worker.owner].append(worker)
        theirs = {} if placement.is_isolated else {i: by_owner[n].pop() for i, n in enumerate(names) if by_owner.get(n)}
        return theirs, [worker for workers in by_owner.values() for worker in workers]

    def _fresh(self) -> list[Worker]:
        return [worker for worker in self.workers if worker.placement is None and worker.usable and not worker.is_host]

    def _room(self, placement: Placement) -> int:
        share = _SHARE_FOR_FREQUENT if placement.rank >= FREQUENT else 1
        owned = [worker for worker in self.workers if worker.owner and (worker.load or not worker.is_leaving)]
        return self.budget.room(owned, self.budget.usual * share)

    def assign(self, worker: Worker, placement: Placement, attempts: int, owner: str | None = None) -> None:
        worker.placement, worker.owner, worker.load = placement, owner, worker.load + attempts
        worker.retiring |= placement.is_isolated
        if owner:
            self._quiet_until = uptime() + _TIME_TO_START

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
            log.info("A worker has grown by %d MB, so it is replaced. See --memory.", worker.growth // MEGABYTE)
            self.retire(worker)

    # How many there are.

    def expect(self, jobs: Iterable[tuple[Placement, list[str]]], handlers: Iterable[Placement]) -> None:
        """Say which jobs are about to be due and which tasks may come, so that their workers start ahead of them."""
        expected = self._expected = Demand()
        self._kept, self._kept_groups = set(), {HOOKS.group}
        for placement, names in sorted(jobs, key=lambda job: job[0].rank):
            if self.gives_own(placement):
                theirs, others = self._their_own(placement, names)
                self._kept.update(theirs.values())
                expected.own += (new := min(len(names) - len(theirs), max(self._room(placement) - expected.own, 0)))
                if len(theirs) + new < len(names):
                    self._kept.update(others)
                    expected.groups.update(filter(None, [placement.group]))
            elif names and placement.group and not self.host:
                expected.groups.add(placement.group)
        # Any of these may be needed, so they start one at a time, from the spare.
        lacking = {placement.group for placement in handlers if not self.host or placement.is_isolated}
        self._kept_groups |= lacking | expected.groups
        lacking -= {w.placement.group for w in self.workers if w.placement and not (w.owner or w.is_leaving)}
        expected.own = max(expected.own, bool(lacking))

    def resize(self, blocked: Demand) -> None:
        """Start and retire workers. `blocked` is the work that is due and has nowhere to go."""
        now, self.wake_at = uptime(), NEVER
        staying = [worker for worker in self.workers if not (worker.is_host or worker.is_leaving)]
        fresh = [worker for worker in staying if worker.placement is None]
        wanted = self._fresh_wanted(staying, blocked)
        if wanted > len(fresh) and not blocked and now < self._quiet_until:
            self.wake_at = self._quiet_until
        elif wanted > len(fresh):
            self._start(wanted - len(fresh), [worker for worker in fresh if not worker.ready], now)
        self._dismiss_surplus(staying, fresh[wanted:], now)
        if staying:
            self._needed_at = now
        elif self.host and now > self._needed_at + _IDLE_TIME:
            self.spawner.drop_template()
        for worker in (worker for worker in fresh if not worker.ready):
            self.wake_at = min(self.wake_at, now + SECOND)
            if now - worker.idle_since >= SECOND:
                self.spawner.check_template()
            if now - worker.idle_since > _LONGEST_BOOT:
                log.error("A worker has been starting for %s, so it is killed.", format_ms(_LONGEST_BOOT))
                worker.kill()
        for worker in self.workers:
            if now >= worker.kill_at:
                worker.kill_at = NEVER
                worker.kill()
            self.wake_at = min(self.wake_at, worker.kill_at)

    def _fresh_wanted(self, staying: list[Worker], blocked: Demand) -> int:
        shared = [worker for worker in staying if worker.placement and not worker.owner]
        present = [worker.placement.group for worker in shared if worker.placement]
        groups = {
            *self._expected.groups,
            *blocked.groups,
            *(w.placement.group for w in shared if w.placement and w.load),
        }
        for_groups = sum(max(self._workers_for(group) - present.count(group), 0) for group in groups)
        wanted = max(max(self._expected.own, blocked.own) + for_groups, self.wants_spare)
        return wanted + (self.wants_hooks_worker and HOOKS.group not in (*present, *groups))

    def _start(self, missing: int, booting: list[Worker], now: float) -> None:
        for _ in range(min(missing, self.spawner.room(booting), 1 - len(booting) if self.cannot_boot else missing)):
            if now < self._spawn_after:
                self.wake_at = self._spawn_after
                break
            self.add()

    def _dismiss_surplus(self, staying: list[Worker], spare: list[Worker], now: float) -> None:
        if self.cannot_boot:
            return
        owned = [worker for worker in staying if worker.owner]
        for worker in (*spare, *(worker for worker in staying if worker.placement)):
            if not worker.ready or worker.load or (idle := now - worker.idle_since) < _IDLE_TIME_OVER_BUDGET:
                continue
            if worker.owner and len(owned) > 1 and self.budget.is_exceeded(owned):
                owned.remove(worker)
            elif (
                idle < _IDLE_TIME
                or worker in self._kept
                or (worker.placement and not worker.owner and worker.placement.group in self._kept_groups)
            ):
                continue
            self.dismiss(worker)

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
        if uptime() < self._spawn_after:  # Those that were started together fail together.
            return
        self._spawn_after = self.wake_at = uptime() + min(100 * 2**self._failed_boots, 5 * SECOND)
        self._failed_boots = min(self._failed_boots + 1, 10)

    def close(self) -> None:
        for worker in self.workers:
            worker.kill()
        self.spawner.close()
