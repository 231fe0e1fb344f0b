"""How much memory the processes that attempts have to themselves may take."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from cronkit.runner.processes.handle import Worker
from cronkit.uptime import uptime

MEGABYTE = 2**20
_USUAL = 512 * MEGABYTE
_USUAL_PROCESSES = 8
_LEAST_COST = 8 * MEGABYTE
_UNSHARED_PART = 0.06
"""Of the template's memory, about this much is soon copied by a fork."""
_DESCRIPTORS = 8
"""Each process takes four of the runner's, and half are left for everything else."""
_MEASURING_INTERVAL = 100


def memory_limit(root: Path = Path("/")) -> int:
    """The container's, or else the machine's."""
    return min([psutil.virtual_memory().total, *_cgroup_limits(root)])


def _cgroup_limits(root: Path) -> Iterator[int]:
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            top, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
            for folder in (Path(group), *Path(group).parents):  # In a container, its own group is the top.
                with suppress(OSError, ValueError):
                    yield int((root / "sys/fs/cgroup" / top / folder.relative_to("/") / name).read_text())


class Budget:
    def __init__(self, given: int | None = None) -> None:
        self._given = given
        self.cost = _LEAST_COST
        """Of one more process."""
        self.most = given or _USUAL
        """For attempts that cannot share a worker."""
        self.usual = self.most
        """For those that can, and for idle processes."""
        self._is_for_forks: bool | None = None

    def note_start(self, worker: Worker, template: Worker | None) -> None:
        worker.first_size = worker.size()
        if self._is_for_forks is not (is_fork := template is not None):
            self._is_for_forks, app = is_fork, (template or worker).size()
            self.cost = max(int(app * _UNSHARED_PART) if is_fork else app, _LEAST_COST)
            self.most = self._given or (memory_limit() - app - psutil.Process().memory_info().rss) // 2
            self.most = min(self.most, os.sysconf("SC_OPEN_MAX") // _DESCRIPTORS * self.cost)
            self.usual = min(self.most, self._given or max(_USUAL, _USUAL_PROCESSES * self.cost))

    def has_grown_large(self, worker: Worker) -> bool:
        if (now := uptime()) >= worker.measured_at + _MEASURING_INTERVAL or worker.owner:
            worker.measured_at, worker.growth = now, max(worker.size() - worker.first_size, 0)
        return worker.growth > max(self.usual // 2, 8 * _LEAST_COST)

    def room(self, workers: list[Worker], allowance: float) -> int:
        """How many more processes fit beside these. One always does."""
        return max(int((allowance - self._used_by(workers)) // self.cost), not workers)

    def is_exceeded(self, workers: list[Worker]) -> bool:
        return self._used_by(workers) > self.usual + self.cost

    def _used_by(self, workers: list[Worker]) -> int:
        """A fork's first growth is only its touching pages that it shares, and is part of its cost."""
        return sum(self.cost + max(worker.growth - _LEAST_COST, 0) for worker in workers)
