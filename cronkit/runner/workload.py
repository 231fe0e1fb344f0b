"""Which of its app's jobs and handlers a runner takes, and telling its parts and the other runners so."""

from collections.abc import Container

from cronkit.runner.scheduling.due_jobs import DueJobs
from cronkit.runner.scheduling.due_tasks import DueTasks
from cronkit.runner.state.heartbeat import Heartbeat
from cronkit.runner.state.record_cache import RecordCache
from cronkit.storage.layout import JOB
from cronkit.worker.protocol import Spec


class Workload:
    def __init__(self, jobs: DueJobs, tasks: DueTasks, cache: RecordCache, heartbeat: Heartbeat) -> None:
        self._jobs, self._tasks, self._cache, self._heartbeat = jobs, tasks, cache, heartbeat
        self._specs: dict[str, Spec] = {}
        self._left_to_others: Container[str] = set()

    def add(self, specs: list[Spec]) -> None:
        self._specs |= {spec.name: spec for spec in specs}
        self._update()

    def remove(self, names: list[str]) -> list[str]:
        """For good. Returns those that it had."""
        removed = [name for name in names if self._specs.pop(name, None)]
        self._update()
        return removed

    def leave_to_others(self, names: set[str]) -> None:
        """Until the next call."""
        if names != self._left_to_others:
            self._left_to_others = names
            self._update()

    def _update(self) -> None:
        jobs, tasks, taken = self._jobs, self._tasks, self._heartbeat.names
        wanted = {name: spec for name, spec in self._specs.items() if name not in self._left_to_others}
        for name, spec in wanted.items():
            if name not in taken and spec.plan:
                jobs.add(JOB + name, spec, spec.plan)
                self._cache.mark_stale([JOB + name])
            elif name not in taken:
                tasks.add(spec)
        for name in taken - wanted.keys():
            if JOB + name in jobs.plans:
                jobs.remove(JOB + name)
                self._cache.mark_stale([JOB + name])  # It is forgotten once it has been read.
            else:
                tasks.remove(name)
        self._heartbeat.declare([key.removeprefix(JOB) for key in jobs.plans], tasks.handlers)
