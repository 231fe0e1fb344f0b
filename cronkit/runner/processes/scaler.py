"""Starting workers ahead of their work, and dismissing those that have none."""

import logging
from collections.abc import Iterable

from cronkit.durations import MINUTE, SECOND, format_ms
from cronkit.runner.processes.handle import Worker
from cronkit.runner.processes.placement import HOOKS, Placement
from cronkit.runner.processes.pool import Demand, WorkerPool
from cronkit.uptime import NEVER, uptime

log = logging.getLogger("cronkit")

_IDLE_TIME = MINUTE
_IDLE_TIME_OVER_BUDGET = 2 * SECOND
_LONGEST_BOOT = 5 * MINUTE


class Scaler:
    def __init__(self, pool: WorkerPool, *, has_hooks: bool) -> None:
        """`has_hooks` says that there are hooks for the events of attempts, which need a worker."""
        self.wake_at = NEVER
        self.wants_spare = pool.host is None
        """For work that nothing foretells, such as a trigger."""
        self._pool, self._wants_hooks_worker = pool, has_hooks and pool.host is None
        self._expected = Demand()
        self._kept: set[Worker] = set()
        self._kept_groups: set[str | None] = set()
        self._needed_at = 0.0

    def expect(self, jobs: Iterable[tuple[Placement, list[str]]], handlers: Iterable[Placement]) -> None:
        """Say which jobs are about to be due and which tasks may come, so that their workers start ahead of them."""
        expected = self._expected = Demand()
        self._kept, self._kept_groups = set(), {HOOKS.group}
        for placement, names in sorted(jobs, key=lambda job: job[0].rank):
            if self._pool.gives_own(placement):
                theirs, others = self._pool.their_own(placement, names)
                self._kept.update(theirs.values())
                expected.own += (
                    new := min(len(names) - len(theirs), max(self._pool.room(placement) - expected.own, 0))
                )
                if len(theirs) + new < len(names):
                    self._kept.update(others)
                    expected.groups.update(filter(None, [placement.group]))
            elif names and placement.group and not self._pool.host:
                expected.groups.add(placement.group)
        # Any of these may be needed, so they start one at a time, from the spare.
        lacking = {placement.group for placement in handlers if not self._pool.host or placement.is_isolated}
        self._kept_groups |= lacking | expected.groups
        lacking -= {w.placement.group for w in self._pool.workers if w.placement and not (w.owner or w.is_leaving)}
        expected.own = max(expected.own, bool(lacking))

    def resize(self, blocked: Demand) -> None:
        """Start and retire workers. `blocked` is the work that is due and has nowhere to go."""
        now, self.wake_at = uptime(), NEVER
        staying = [worker for worker in self._pool.workers if not (worker.is_host or worker.is_leaving)]
        fresh = [worker for worker in staying if worker.placement is None]
        wanted = self._fresh_wanted(staying, blocked)
        if wanted > len(fresh) and not blocked and now < self._pool.quiet_until:
            self.wake_at = self._pool.quiet_until
        elif wanted > len(fresh):
            self._start(wanted - len(fresh), [worker for worker in fresh if not worker.ready], now)
        self._dismiss_surplus(staying, fresh[wanted:], now)
        if staying:
            self._needed_at = now
        elif self._pool.host and now > self._needed_at + _IDLE_TIME:
            self._pool.spawner.drop_template()
        for worker in (worker for worker in fresh if not worker.ready):
            self.wake_at = min(self.wake_at, now + SECOND)
            if now - worker.idle_since >= SECOND:
                self._pool.spawner.check_template()
            if now - worker.idle_since > _LONGEST_BOOT:
                log.error("A worker has been starting for %s, so it is killed.", format_ms(_LONGEST_BOOT))
                worker.kill()

    def _fresh_wanted(self, staying: list[Worker], blocked: Demand) -> int:
        shared = [worker for worker in staying if worker.placement and not worker.owner]
        present = [worker.placement.group for worker in shared if worker.placement]
        groups = {
            *self._expected.groups,
            *blocked.groups,
            *(w.placement.group for w in shared if w.placement and w.load),
        }
        for_groups = sum(max(self._pool.workers_for(group) - present.count(group), 0) for group in groups)
        wanted = max(max(self._expected.own, blocked.own) + for_groups, self.wants_spare)
        return wanted + (self._wants_hooks_worker and HOOKS.group not in (*present, *groups))

    def _start(self, missing: int, booting: list[Worker], now: float) -> None:
        for _ in range(
            min(missing, self._pool.spawner.room(booting), 1 - len(booting) if self._pool.cannot_boot else missing)
        ):
            if now < self._pool.spawn_after:
                self.wake_at = self._pool.spawn_after
                break
            self._pool.add()

    def _dismiss_surplus(self, staying: list[Worker], spare: list[Worker], now: float) -> None:
        if self._pool.cannot_boot:
            return
        owned = [worker for worker in staying if worker.owner]
        for worker in (*spare, *(worker for worker in staying if worker.placement)):
            if not worker.ready or worker.load or (idle := now - worker.idle_since) < _IDLE_TIME_OVER_BUDGET:
                continue
            if worker.owner and len(owned) > 1 and self._pool.budget.is_exceeded(owned):
                owned.remove(worker)
            elif (
                idle < _IDLE_TIME
                or worker in self._kept
                or (worker.placement and not worker.owner and worker.placement.group in self._kept_groups)
            ):
                continue
            self._pool.dismiss(worker)
