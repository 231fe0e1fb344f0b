"""The stored tasks of each handler that this runner has. Only those that are due are read."""

from collections import Counter, deque
from typing import Literal

from cronkit.ledger.layout import OPEN, status_label
from cronkit.ledger.rows import Stored
from cronkit.policy.events import Wake
from cronkit.policy.records import Plan, Record
from cronkit.policy.timing import default_lease, wake_at
from cronkit.runner.book import STEPS, Book
from cronkit.runner.clock import NEVER
from cronkit.runner.leases import Claim, Leases, make_claim
from cronkit.runner.link import Link
from cronkit.runner.messages import Duty
from cronkit.runner.pacing import read_gate
from cronkit.runner.pool import Pool, lane_of
from cronkit.runner.presence import Presence
from cronkit.runner.supervisor import Supervisor
from cronkit.stores import BATCH_BYTES, Write

Shelf = Literal["running", "pending"]


class Queue:
    def __init__(self, duty: Duty, runner: str) -> None:
        self.duty, self.wake = duty, Wake(runner, duty.backoff, duty.lease)
        self.heads: dict[Shelf, float] = {"running": NEVER, "pending": NEVER}
        """When the first lease ends, and when the first task not yet read is due."""
        self.due: deque[Stored] = deque()
        self.held_until = 0
        self.gate_opens = 0
        self.gate_is_occupied = False

    def first(self) -> float:
        pending = max(self.heads["pending"], self.gate_opens)
        return max(0 if self.due else min(self.heads["running"], pending), self.held_until)

    def lane(self, plan: Plan) -> str:
        return lane_of(self.duty, self.duty.lease or default_lease(plan))


class Backlog:
    def __init__(
        self, link: Link, book: Book, leases: Leases, supervisor: Supervisor, pool: Pool, presence: Presence
    ) -> None:
        self.queues: dict[str, Queue] = {}
        self.is_stale = False
        self._link, self._book, self._leases = link, book, leases
        self._supervisor, self._pool, self._presence = supervisor, pool, presence

    def add(self, duty: Duty) -> None:
        self.queues[duty.name] = Queue(duty, self._presence.id)
        self.is_stale = True

    def became_pending(self, handler: str, time: int) -> None:
        if (queue := self.queues.get(handler)) and time < queue.heads["pending"]:
            queue.heads["pending"] = time

    def attempt_saved(self, record: Record) -> None:
        if queue := self.queues.get(record.name):
            queue.gate_opens = 0
            if record.task_status == "pending":
                self.became_pending(record.name, wake_at(record) or 0)

    def refresh(self) -> None:
        """Learn when each queue next needs a runner. No notice tells of other runners' leases, so this recurs."""
        tallies = self._link.store.tally(OPEN) if self.queues else {}
        self.is_stale = False
        for name, queue in self.queues.items():
            if queue.gate_is_occupied:
                queue.gate_opens = 0
            for shelf in queue.heads:
                tally = tallies.get(status_label(shelf, name))
                queue.heads[shelf] = tally.first if tally else NEVER
            if queue.heads["running"] <= self._link.clock.now():
                queue.due.clear()  # An ended lease goes ahead of the tasks already read, which may take hours.

    def hold(self, now: int, *, emptied: bool) -> None:
        """Take nothing for one lease, as the store may have forgotten who is running what.

        In an emptied store every task is new, so only a paced one could clash with another.
        """
        for queue in self.queues.values():
            if queue.duty.pace or not emptied:
                queue.held_until = now + (queue.duty.lease or default_lease(Plan()))

    def claim(self, now: int, due_by: int, room: int, blocked: Counter[str]) -> bool:
        """Work on the first queue that has tasks due and room for them. Returns whether there was one."""
        for name, queue in self.queues.items():
            free = min(room, queue.duty.concurrency - self._supervisor.tasks_running[name], STEPS)
            if free > 0 and queue.first() <= due_by and self._claim_from(queue, now, due_by, free, blocked):
                self.queues[name] = self.queues.pop(name)  # Handlers take turns.
                return True
        return False

    def _claim_from(self, queue: Queue, now: int, due_by: int, free: int, blocked: Counter[str]) -> bool:
        if not queue.due:
            self._fill(queue, due_by, free)
            if queue.held_until > now:  # That very read showed the loss.
                queue.due.clear()
            if not queue.due:
                return True
        plan = queue.due[0].record.plan
        lane = queue.lane(plan)
        if not (places := self._pool.places(lane)):
            blocked[lane] += min(len(queue.due), free)
            return False
        claims: list[Claim] = []
        most, size = free if self._pool.is_shared(lane) else min(free, len(places)), 0
        while queue.due and len(claims) < most and size < BATCH_BYTES:
            stored = queue.due[0]
            if stored.record.plan != plan and queue.lane(stored.record.plan) != lane:
                break
            queue.due.popleft()
            size += len(stored.row.body)
            if claim := make_claim(stored, queue.duty, queue.wake, now):
                claims.append(claim)
        gate = None
        if queue.duty.pace and claims and claims[0].attempt:
            gate = self._take_turn(queue, queue.duty.pace, claims[0], now)
            if gate is None:
                return True
        if claims and self._leases.take(claims, lane, places, gate) < len(claims):
            queue.due.clear()  # Another runner is ahead, so the rest are stale too.
            queue.heads["pending"] = 0
        return True

    def _fill(self, queue: Queue, due_by: int, free: int) -> None:
        shelf: Shelf = "running" if queue.heads["running"] <= due_by else "pending"
        label, start, book = status_label(shelf, queue.duty.name), None, self._book
        while True:
            page = self._link.scan(label, start, due_by, 1 if queue.duty.pace else STEPS)
            rows = [row for row in page.rows if row.key not in book.records and not book.is_known_damaged(row)]
            queue.heads[shelf] = page.next[0] if page.next else NEVER
            mine = [row for row in rows if self._presence.is_my_share(row.key)]
            if free <= len(mine) < len(rows):
                rows, queue.heads[shelf] = mine, 0
            queue.due.extend(filter(None, map(book.load, rows)))
            if queue.due or queue.heads[shelf] > due_by or page.next is None:
                return
            start = page.next

    def _take_turn(self, queue: Queue, pace: tuple[int, int], claim: Claim, now: int) -> Write | None:
        """The write that lets a paced task start, or None if it must wait."""
        gate = read_gate(self._link, queue.duty.name)
        if gate.opens <= now and gate.occupant in (None, claim.key):
            return gate.enter(claim.key, pace, now)
        queue.gate_opens, queue.heads["pending"] = max(gate.opens, now + 1), 0
        queue.gate_is_occupied = gate.occupant is not None
        if gate.occupant:
            queue.heads["running"] = gate.opens
        return None

    def first(self) -> float:
        return min([queue.first() for queue in self.queues.values()], default=NEVER)

    def first_after(self, now: int) -> float:
        return min([time for queue in self.queues.values() if (time := queue.first()) > now], default=NEVER)

    def expected(self) -> Counter[str]:
        """A task may be added at any moment, so each handler's lane is kept ready."""
        return Counter({queue.lane(Plan()) for queue in self.queues.values()})
