"""Storing the jobs that this runner declares: those that are new, and those whose plan a deploy has changed."""

from collections.abc import Iterable, Mapping
from itertools import islice

from cronkit.policy import decide
from cronkit.policy.decision import Decision
from cronkit.policy.deploys import is_as_declared, is_served_once, may_redeclare
from cronkit.policy.events import Declare
from cronkit.policy.first_ticks import new_job
from cronkit.policy.records import Plan, Record
from cronkit.policy.runners import RUNNER_TIMEOUT, Runner
from cronkit.runner.state.peers import Peers
from cronkit.runner.state.record_cache import BATCH_SIZE, RecordCache, make_update
from cronkit.storage.layout import JOB


class JobSync:
    def __init__(self, cache: RecordCache, peers: Peers, plans: Mapping[str, Plan], me: Runner) -> None:
        """`plans` has each job that this runner takes, by key."""
        self.to_create: dict[str, None] = {}
        self.to_redeclare: dict[str, None] = {}
        self.overruled: set[str] = set()
        """Jobs that a newer runner declares differently."""
        self._differing: set[str] = set()
        self._left_alone: set[str] = set()
        self._left_alone_until = 0
        self._cache, self._peers, self._plans, self._me = cache, peers, plans, me

    def create(self, keys: Iterable[str]) -> None:
        self.to_create |= dict.fromkeys(keys)

    def compare(self, key: str, record: Record) -> bool:
        """Returns whether the stored job has begun to differ from this runner's, which `resolve` then settles."""
        is_once = is_served_once(self._me, self._peers.others)
        if is_as_declared(record, self._plans[key], self._me.app) and record.is_served_once == is_once:
            self._differing.discard(key)
        elif key not in self._differing:
            self._differing.add(key)
            return True
        return False

    def wait_for_peers(self, now: int) -> None:
        """After an outage or a loss of data every runner looks silent, so the newer ones get time to show up."""
        self._left_alone, self._left_alone_until = self.overruled, now + RUNNER_TIMEOUT

    def resolve(self, now: int) -> None:
        """With fresh knowledge of its peers, find the differing jobs whose plan is this runner's to set."""
        if not self._differing:
            self.overruled = set()
            return
        newer, records = self._peers.read_newer_deploys(), self._cache.records
        self._differing &= self._plans.keys() & records.keys()
        for key in sorted(self._differing - self._left_alone if now < self._left_alone_until else self._differing):
            if may_redeclare(records[key].record, self._me.app, newer, now):
                self.to_redeclare[key] = None
        self.overruled = self._differing - self.to_redeclare.keys()

    def write(self, now: int) -> None:
        """Store one batch of new jobs, and one of changed ones."""
        updates, records, is_once = [], self._cache.records, is_served_once(self._me, self._peers.others)
        for key in list(islice(self.to_create, BATCH_SIZE)):
            del self.to_create[key]
            if (plan := self._plans.get(key)) and key not in records:
                record = new_job(key.removeprefix(JOB), plan, self._me.app, now, once=self._me.once)
                updates.append(make_update(key, None, Decision(record, now)))
        for key in list(islice(self.to_redeclare, BATCH_SIZE)):
            del self.to_redeclare[key]
            self._differing.discard(key)
            plan, stored = self._plans.get(key), records.get(key)
            if plan and stored and (decision := decide(stored.record, Declare(plan, self._me.app, is_once), now)):
                updates.append(make_update(key, stored.row, decision))
        self._cache.commit_all(updates)
