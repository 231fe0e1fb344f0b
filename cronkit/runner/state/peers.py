"""What this runner knows of the other live runners."""

from cronkit.policy.deploys import NewerDeploys, older_versions, started_after
from cronkit.policy.runners import Runner, Share, share_of
from cronkit.storage.runners import declared_jobs, read_runners
from cronkit.stores import Store


class Peers:
    def __init__(self, store: Store, me: Runner) -> None:
        self.others: list[Runner] = []
        self.entries: list[Runner] = []
        """With those of runners that have exited or fallen silent."""
        self.older_versions: set[str] = set()
        self.share = Share()
        self.is_stale = True
        self._store, self._me = store, me

    def mark_stale(self) -> None:
        self.is_stale = True

    def refresh(self, now: int) -> None:
        self.entries = [runner for runner in read_runners(self._store) if runner.id != self._me.id]
        self.others = [runner for runner in self.entries if runner.is_live(now)]
        self.older_versions, self.share = older_versions(self._me, self.others), share_of(self._me, self.others)

    def mark_fresh(self) -> None:
        self.is_stale = False

    def read_newer_deploys(self) -> NewerDeploys:
        runners = started_after(self._me, self.others)
        return NewerDeploys(runners, declared_jobs(self._store, runners))
