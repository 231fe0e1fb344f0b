"""When each declared job needs this runner."""

from collections import Counter
from itertools import islice

from cronkit.durations import SECOND
from cronkit.ledger.layout import JOB
from cronkit.policy.events import Wake
from cronkit.policy.records import Plan, Record
from cronkit.policy.timing import default_lease, wake_at
from cronkit.runner.agenda import Agenda
from cronkit.runner.book import STEPS, Book
from cronkit.runner.clock import NEVER
from cronkit.runner.leases import Claim, Leases, make_claim
from cronkit.runner.messages import Duty
from cronkit.runner.pool import Pool, lane_of
from cronkit.runner.presence import Presence

_HEAD_START = 30
"""How long the replica whose share a job is has it to itself, in milliseconds."""
_MOST_WORKERS_AHEAD = 16
_PREPARED_FOR = 2 * SECOND


class Job:
    __slots__ = ("agenda", "claim", "duty", "fresh_until", "plan", "wake")

    def __init__(self, duty: Duty, plan: Plan, wake: Wake, agenda: Agenda) -> None:
        self.duty, self.plan, self.wake, self.agenda = duty, plan, wake, agenda
        self.claim: Claim | None = None
        """Decided ahead of the tick, so that a burst has only to be sent."""
        self.fresh_until = 0


class Timetable:
    def __init__(self, book: Book, leases: Leases, pool: Pool, presence: Presence) -> None:
        self.jobs: dict[str, Job] = {}
        self.unprepared: dict[str, int] = {}
        self._book, self._leases, self._pool, self._presence = book, leases, pool, presence
        self._lanes: dict[str, Agenda] = {}
        self.shortest_lease = NEVER

    def add(self, duty: Duty, plan: Plan) -> None:
        lease = duty.lease or default_lease(plan)
        if (lane := lane_of(duty, lease)) not in self._lanes:
            self._lanes[lane] = Agenda()
        key, self.shortest_lease = JOB + duty.name, min(self.shortest_lease, lease)
        self.jobs[key] = Job(duty, plan, Wake(self._presence.id, duty.backoff, lease), self._lanes[lane])
        self._book.stale[key] = None

    def schedule(self, key: str, record: Record | None) -> None:
        """Put a job down for its next wake-up. With no record, take it off."""
        if (job := self.jobs.get(key)) is None:
            return
        job.claim = None
        if record is None or (time := wake_at(record)) is None:
            job.agenda.remove(key)
            self.unprepared.pop(key, None)
            return
        mine = self._presence.is_my_share(key)
        job.agenda.put(key, time if mine else time + _HEAD_START)
        if mine and record.run is None and record.plan.expires is None:
            self.unprepared[key] = time
        else:
            self.unprepared.pop(key, None)

    def prepare(self, now: int) -> None:
        """Decide one batch of coming wake-ups."""
        for key, time in list(islice(self.unprepared.items(), STEPS)):
            del self.unprepared[key]
            job = self.jobs[key]
            if time > now and (claim := make_claim(self._book.records[key], job.duty, job.wake, time)):
                life = min(_PREPARED_FOR, (job.wake.lease or 0) // 5)
                job.claim, job.fresh_until = claim, min(time + life, claim.decision.record.next_tick or time + life)

    def claim(self, now: int, due_by: int, room: int, blocked: Counter[str]) -> bool:
        """Claim one batch of what is due. Returns whether there was any."""
        for lane, agenda in sorted(self._lanes.items(), key=lambda item: item[1].first()):
            if agenda.first() > due_by or room <= 0:
                break
            if not (places := self._pool.places(lane)):
                blocked[lane] = agenda.count(due_by, room)
                continue
            claims = []
            for key in agenda.take(due_by, min(room, STEPS if self._pool.is_shared(lane) else len(places))):
                job = self.jobs[key]
                claim, job.claim = job.claim, None
                if claim is None or now >= job.fresh_until:
                    self.unprepared.pop(key, None)
                    claim = make_claim(self._book.records[key], job.duty, job.wake, now)
                if claim:
                    claims.append(claim)
                else:
                    agenda.put(key, now + SECOND)
            if claims:
                self._leases.take(claims, lane, places)
            return True
        return False

    def first(self) -> float:
        return min([agenda.first() for agenda in self._lanes.values()], default=NEVER)

    def first_after(self, now: int) -> float:
        return min([agenda.first_after(now) for agenda in self._lanes.values()], default=NEVER)

    def expected(self, until: int) -> Counter[str]:
        return +Counter({lane: agenda.count(until, _MOST_WORKERS_AHEAD) for lane, agenda in self._lanes.items()})
