"""When each declared job needs this runner, and claiming those that are due."""

import logging
from collections import defaultdict
from itertools import islice

from cronkit.durations import SECOND
from cronkit.policy.attempts import must_run_alone
from cronkit.policy.deploys import may_run
from cronkit.policy.events import Wake
from cronkit.policy.leases import lease_length, renewal_interval
from cronkit.policy.records import Plan, Record
from cronkit.policy.timing import wake_at
from cronkit.runner.processes.handle import Worker
from cronkit.runner.processes.placement import Placement, placement_of
from cronkit.runner.processes.pool import Demand, WorkerPool
from cronkit.runner.scheduling.leases import Claim, Leases, make_claim
from cronkit.runner.scheduling.throttle import Throttle
from cronkit.runner.scheduling.time_queue import TimeQueue
from cronkit.runner.state.peers import Peers
from cronkit.runner.state.record_cache import BATCH_SIZE, RecordCache
from cronkit.uptime import NEVER
from cronkit.worker.protocol import Spec

log = logging.getLogger("cronkit")

_SHARING = (
    "More jobs are due than can have a process each, so %r and others share a worker, where `def` code is not on the "
    "main thread. See --memory. This is said once."
)
_HEAD_START = 30
"""How long the replica whose share a job is has it to itself, in milliseconds."""
_CROWD = 1000
"""So many like jobs at once all share. Few could have a process, and each would delay the rest as much as fifty do."""
_PREPARED_FOR = 2 * SECOND


class _Job:
    __slots__ = ("claim", "fresh_until", "lease", "queue", "runs_alone", "spec", "wake")

    def __init__(self, spec: Spec, lease: int, runner: str, queue: TimeQueue) -> None:
        self.spec, self.lease, self.wake, self.queue = spec, lease, Wake(runner, spec.backoff, lease), queue
        self.runs_alone = False
        self.claim: Claim | None = None
        """Decided ahead of the tick, so that a burst has only to be sent."""
        self.fresh_until = 0


class DueJobs:
    def __init__(
        self, cache: RecordCache, leases: Leases, throttle: Throttle, pool: WorkerPool, peers: Peers, runner: str
    ) -> None:
        self.plans: dict[str, Plan] = {}
        """Of each job that this runner takes, by key."""
        self.unprepared: dict[str, int] = {}
        self.shortest_lease = NEVER
        self._cache, self._leases, self._pool, self._peers, self._runner = cache, leases, pool, peers, runner
        self._throttle = throttle
        self._jobs: dict[str, _Job] = {}
        self._queues: defaultdict[Placement, TimeQueue] = defaultdict(TimeQueue)
        """By placement, so that jobs which lack a worker hold up no others."""
        self._has_shared = False
        self._overflowing: set[Placement] = set()
        """More of their jobs are due than can have a process to themselves, so the rest share."""

    def add(self, key: str, spec: Spec, plan: Plan) -> None:
        lease = lease_length(plan, spec.lease)
        self.plans[key], self.shortest_lease = plan, min(self.shortest_lease, lease)
        self._jobs[key] = _Job(spec, lease, self._runner, self._queues[placement_of(spec, lease)])

    def remove(self, key: str) -> None:
        self.schedule(key, None)
        del self._jobs[key], self.plans[key]

    def lease_of(self, key: str) -> int | None:
        return job.lease if (job := self._jobs.get(key)) else None

    def schedule(self, key: str, record: Record | None) -> None:
        """Queue a job for its next wake-up. With no record, take it out of its queue."""
        if (job := self._jobs.get(key)) is None:
            return
        job.claim = None
        if record is None or not may_run(record, self.plans[key]) or (time := wake_at(record)) is None:
            job.queue.remove(key)
            self.unprepared.pop(key, None)
            return
        if (alone := must_run_alone(record)) != job.runs_alone:
            job.queue.remove(key)
            job.runs_alone, job.queue = alone, self._queues[placement_of(job.spec, job.lease, alone=alone)]
        mine = self._peers.share.has(key)
        job.queue.put(key, time if mine else time + _HEAD_START)
        if mine and record.run is None and record.plan.expires is None:
            self.unprepared[key] = time
        else:
            self.unprepared.pop(key, None)

    def prepare(self, now: int) -> None:
        """Decide one batch of coming wake-ups."""
        for key, time in list(islice(self.unprepared.items(), BATCH_SIZE)):
            del self.unprepared[key]
            job = self._jobs[key]
            if time > now and (claim := make_claim(self._cache.records[key], job.spec, job.wake, time)):
                life = min(_PREPARED_FOR, int(renewal_interval(job.lease)))
                job.claim, job.fresh_until = claim, min(time + life, claim.decision.record.next_tick or time + life)

    def claim(self, now: int, due_by: int, room: int, blocked: Demand) -> bool:
        """Claim one batch of what is due. Returns whether there was any. Jobs with no worker count in `blocked`."""
        if self._throttle.holds(self.shortest_lease):
            self._put_off(now, due_by)
        due = [(placement, queue) for placement, queue in self._queues.items() if queue.first() <= due_by]
        self._overflowing &= {placement for placement, _ in due}
        for placement, queue in sorted(due, key=lambda item: (item[1].first(), item[0].rank)) if room > 0 else ():
            waiting = 0
            if placement not in self._overflowing and _is_crowd(placement, queue, due_by):
                self._overflowing.add(placement)
            if self._pool.gives_own(placement) and placement not in self._overflowing:
                keys = queue.peek(due_by, min(room, BATCH_SIZE))
                given, waiting = self._pool.own(placement, self._names(keys), blocked)
                if placement.group and not waiting and len(given) < len(keys):
                    self._overflowing.add(placement)
                if given:
                    for index in given:
                        queue.remove(keys[index])
                    self._take([keys[index] for index in given], now, placement, list(given.values()), alone=True)
                    return True
                if placement.group is None or waiting == len(keys):
                    continue
            if workers := self._pool.shared(placement, blocked):
                most = min(room, BATCH_SIZE, queue.count(due_by, BATCH_SIZE + waiting) - waiting)
                if not self._has_shared and self._pool.gives_own(placement):
                    self._has_shared = True
                    log.warning(_SHARING, *self._names(queue.peek(due_by, 1)))
                self._take(queue.take(due_by, most), now, placement, workers, alone=False)
                return True
        return False

    def _names(self, keys: list[str]) -> list[str]:
        return [self._jobs[key].spec.name for key in keys]

    def _take(self, keys: list[str], now: int, placement: Placement, workers: list[Worker], *, alone: bool) -> None:
        claims: list[Claim] = []
        for key in keys:
            job = self._jobs[key]
            claim, job.claim = job.claim, None
            if claim is None or now >= job.fresh_until:
                self.unprepared.pop(key, None)
                claim = make_claim(self._cache.records[key], job.spec, job.wake, now)
            if claim:
                claims.append(claim)
            else:
                job.queue.put(key, now + SECOND)
                if alone:
                    del workers[len(claims)]
        if claims:
            self._leases.take(claims, placement, workers, alone)

    def _put_off(self, now: int, due_by: int) -> None:
        for job, key in [(self._jobs[key], key) for queue in self._queues.values() for key in queue.peek(due_by, None)]:
            if self._throttle.holds(job.lease):
                job.queue.put(key, self._throttle.put_off(job.lease, now))

    def first(self) -> float:
        return min([queue.first() for queue in self._queues.values()], default=NEVER)

    def first_after(self, now: int) -> float:
        return min([queue.first_after(now) for queue in self._queues.values()], default=NEVER)

    def expected(self, until: int) -> list[tuple[Placement, list[str]]]:
        """The first jobs of each placement that are due by then."""
        found = []
        for placement, queue in self._queues.items():
            if _is_crowd(placement, queue, min(queue.first() + _HEAD_START, until)):
                placement = placement._replace(wants_own=False)
            found.append((placement, self._names(queue.peek(until, BATCH_SIZE if placement.wants_own else 1))))
        return found


def _is_crowd(placement: Placement, queue: TimeQueue, due_by: float) -> bool:
    return placement.group is not None and queue.count(due_by, _CROWD) == _CROWD
