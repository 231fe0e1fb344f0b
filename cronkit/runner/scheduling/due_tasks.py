"""Finding and claiming the stored tasks of each handler that this runner has. Only those that are due are read."""

from collections import Counter, deque
from typing import Literal

from cronkit.policy.attempts import must_run_alone
from cronkit.policy.events import Wake
from cronkit.policy.leases import lease_length
from cronkit.policy.records import Plan, Record
from cronkit.policy.recovery import task_hold
from cronkit.policy.timing import wake_at
from cronkit.runner.findings import Findings
from cronkit.runner.processes.handle import Worker
from cronkit.runner.processes.placement import Placement, placement_of
from cronkit.runner.processes.pool import Demand, WorkerPool
from cronkit.runner.scheduling.leases import Claim, Leases, make_claim
from cronkit.runner.scheduling.pacing import read_next_start, start_write
from cronkit.runner.scheduling.throttle import Throttle
from cronkit.runner.state.connection import StoreConnection
from cronkit.runner.state.peers import Peers
from cronkit.runner.state.record_cache import BATCH_SIZE, RecordCache
from cronkit.storage.layout import OPEN, status_label
from cronkit.storage.rows import Stored
from cronkit.stores import BATCH_BYTES, Write
from cronkit.uptime import NEVER
from cronkit.worker.protocol import Spec

OpenStatus = Literal["running", "pending"]


class _HandlerQueue:
    def __init__(self, spec: Spec, runner: str) -> None:
        self.spec, self.wake = spec, Wake(runner, spec.backoff, spec.lease)
        self.heads: dict[OpenStatus, float] = {"running": NEVER, "pending": NEVER}
        """When the first lease ends, and when the first task not yet read is due."""
        self.due: deque[Stored] = deque()
        self.held_until = 0
        self.paced_until = 0
        self.waits_for_running_task = False

    def first(self) -> float:
        pending = max(self.heads["pending"], self.paced_until)
        return max(0 if self.due else min(self.heads["running"], pending), self.held_until)

    def placement(self, plan: Plan, *, alone: bool = False) -> Placement:
        return placement_of(self.spec, lease_length(plan, self.spec.lease), alone=alone)


class DueTasks:
    def __init__(
        self,
        connection: StoreConnection,
        cache: RecordCache,
        leases: Leases,
        throttle: Throttle,
        pool: WorkerPool,
        peers: Peers,
        findings: Findings,
        runner: str,
    ) -> None:
        self.is_stale = False
        self._queues: dict[str, _HandlerQueue] = {}
        self._connection, self._cache, self._leases, self._pool = connection, cache, leases, pool
        self._throttle, self._peers, self._findings, self._runner = throttle, peers, findings, runner

    @property
    def handlers(self) -> list[str]:
        return list(self._queues)

    def add(self, spec: Spec) -> None:
        self._queues[spec.name] = _HandlerQueue(spec, self._runner)
        self.is_stale = True

    def remove(self, name: str) -> None:
        self._queues.pop(name, None)

    def mark_stale(self) -> None:
        self.is_stale = True

    def became_pending(self, handler: str, time: int) -> None:
        if (queue := self._queues.get(handler)) and time < queue.heads["pending"]:
            queue.heads["pending"] = time

    def attempt_saved(self, record: Record) -> None:
        if queue := self._queues.get(record.name):
            queue.paced_until = 0
            if record.task_status == "pending":
                self.became_pending(record.name, wake_at(record) or 0)

    def refresh(self) -> None:
        """Learn when each queue next needs a runner. No notice tells of other runners' leases, so this recurs."""
        tallies = self._connection.store.tally(OPEN) if self._queues else {}
        self.is_stale = False
        for name, queue in self._queues.items():
            if queue.waits_for_running_task:
                queue.paced_until = 0
            for status in queue.heads:
                tally = tallies.get(status_label(status, name))
                queue.heads[status] = tally.first if tally else NEVER
            if queue.heads["running"] <= self._connection.clock.now():
                queue.due.clear()  # An ended lease goes ahead of the tasks already read, which may take hours.

    def hold_after_data_loss(self, now: int, *, emptied: bool) -> None:
        self.is_stale = True
        for queue in self._queues.values():
            queue.due.clear()
            if hold := task_hold(queue.spec.lease, paced=queue.spec.pace is not None, emptied=emptied):
                queue.held_until = now + hold

    def claim(self, due_by: int, room: int, running: Counter[str], blocked: Demand) -> bool:
        """Work on the first queue that has tasks due and room for them. Returns whether there was one.

        `running` counts this runner's attempts by handler. Tasks with no worker count in `blocked`.
        """
        for name, queue in self._queues.items():
            free = min(room, queue.spec.concurrency - running[name], BATCH_SIZE)
            if free > 0 and queue.first() <= due_by and self._claim_from(queue, due_by, free, blocked):
                self._queues[name] = self._queues.pop(name)  # Handlers take turns.
                return True
        return False

    def _claim_from(self, queue: _HandlerQueue, due_by: int, free: int, blocked: Demand) -> bool:
        if not queue.due:
            self._read_due(queue, due_by, free)
            if not queue.due or self._findings.data_loss:
                return True
        now, plan = self._connection.clock.now(), queue.due[0].record.plan  # After the read, as the lease begins now.
        if self._throttle.holds(lease := lease_length(plan, queue.spec.lease)):
            queue.held_until = self._throttle.put_off(lease, now)
            return True
        placement = queue.placement(plan, alone=(was_lost := must_run_alone(queue.due[0].record)))
        alone = self._pool.gives_own(placement)
        if not (workers := self._workers(queue, placement, min(len(queue.due), free), blocked)):
            return False
        claims: list[Claim] = []
        most, size = len(workers) if alone else free, 0
        while queue.due and len(claims) < most and size < BATCH_BYTES:
            record = (stored := queue.due[0]).record
            if (record.plan != plan or record.run or was_lost) and (
                queue.placement(record.plan, alone=must_run_alone(record)) != placement
            ):
                break
            queue.due.popleft()
            size += len(stored.row.body)
            if claim := make_claim(stored, queue.spec, queue.wake, now):
                claims.append(claim)
        pace_write = None
        if queue.spec.pace and claims and claims[0].attempt:
            pace_write = self._pace_write(queue, queue.spec.pace, claims[0].key, now)
            if pace_write is None:
                return True
        if claims and self._leases.take(claims, placement, workers, alone, pace_write) < len(claims):
            queue.due.clear()  # Another runner is ahead, so the rest are stale too.
            queue.heads["pending"] = 0
        return True

    def _workers(self, queue: _HandlerQueue, placement: Placement, tasks: int, blocked: Demand) -> list[Worker]:
        if self._pool.gives_own(placement):
            return list(self._pool.own(placement, [queue.spec.name] * tasks, blocked)[0].values())
        return self._pool.shared(placement, blocked)

    def _read_due(self, queue: _HandlerQueue, due_by: int, free: int) -> None:
        status: OpenStatus = "running" if queue.heads["running"] <= due_by else "pending"
        label, start, cache = status_label(status, queue.spec.name), None, self._cache
        while True:
            page = self._connection.scan(label, start, due_by, 1 if queue.spec.pace else BATCH_SIZE)
            rows = [row for row in page.rows if row.key not in cache.records and not cache.is_known_damaged(row)]
            queue.heads[status] = page.next[0] if page.next else NEVER
            mine = [row for row in rows if self._peers.share.has(row.key)]
            if free <= len(mine) < len(rows):
                rows, queue.heads[status] = mine, 0
            queue.due.extend(filter(None, map(cache.load, rows)))
            if queue.due or queue.heads[status] > due_by or page.next is None:
                return
            start = page.next

    def _pace_write(self, queue: _HandlerQueue, pace: tuple[int, int], key: str, now: int) -> Write | None:
        """The write that lets a paced task start, or None if it must wait."""
        next_start, row = read_next_start(self._connection, queue.spec.name)
        if next_start.allows(key, now):
            return start_write(queue.spec.name, row, key, pace, now)
        queue.paced_until, queue.heads["pending"] = max(next_start.at, now + 1), 0
        queue.waits_for_running_task = next_start.running_key is not None
        if next_start.running_key:
            queue.heads["running"] = next_start.at
        return None

    def first(self) -> float:
        return min([queue.first() for queue in self._queues.values()], default=NEVER)

    def first_after(self, now: int) -> float:
        return min([time for queue in self._queues.values() if (time := queue.first()) > now], default=NEVER)

    def expected(self) -> list[Placement]:
        """A task may be added at any moment."""
        return [queue.placement(Plan()) for queue in self._queues.values()]
