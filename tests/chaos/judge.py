"""The promises, checked against what the jobs wrote. cronkit is believed only about what did not run."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from math import gcd, lcm
from typing import NamedTuple

CLOCK_SLACK = 0.1
ADOPTED_WITHIN = 20
"""Seconds: for a runner to die, to be silent for ten, and for the next heartbeat of another."""
ENDS = {"ok", "failed", "cancelled", "expired"}
FAILURES = {"failed", "timed_out", "lost", "interrupted"}


class Violation(NamedTuple):
    rule: str
    detail: str

    def __str__(self):
        return f"{self.rule}: {self.detail}"


@dataclass
class Account:
    """What cronkit says of one job's or recurring task's ticks. Times are in milliseconds."""

    periods: set[int]
    """Several if the versions differ. Then only the ticks that they share are sure to have come."""
    first: int
    newest: int
    """The newest tick that it mentions."""
    not_run: int
    """Skipped and missed."""
    lost: set[int] = field(default_factory=set)
    """Ticks with an attempt that was lost or stopped, perhaps before its first line."""


@dataclass
class Task:
    """One that the store acknowledged."""

    name: str
    label: str
    sent: float
    acknowledged: float
    status: str | None = None
    """At the very end. None if the store no longer has it."""
    lost: bool = False
    """An attempt was lost or stopped, perhaps before its first line."""
    cancelled: bool = False
    """The rig asked for that."""
    attempts: list = field(default_factory=list)

    @property
    def subject(self):
        return f"{self.name} {self.label}"


class Erasure(NamedTuple):
    """The rig made the store forget what was written in this time."""

    since: float
    until: float

    def touches(self, start, end):
        return end >= self.since and start <= self.until


def grouped(attempts, key=lambda attempt: attempt.subject):
    groups = defaultdict(list)
    for attempt in sorted(attempts, key=lambda attempt: attempt.started):
        groups[key(attempt)].append(attempt)
    return groups


def overlaps(attempts, paced):
    for lock, group in grouped(attempts, lambda one: one.name if one.name in paced else one.subject).items():
        longest = group[0]
        for attempt in group[1:]:
            if attempt.started < longest.last_seen:
                yield Violation("overlap", f"{lock}: {attempt} started during {longest}")
            longest = max(longest, attempt, key=lambda one: one.last_seen)


def repeats(attempts, retried):
    for (subject, _), group in grouped(attempts, lambda one: (one.subject, one.tick)).items():
        for earlier, later in pairwise(group):
            if later.number <= earlier.number or later.name not in retried:
                yield Violation("tick twice", f"{subject}: {later} repeats {earlier}")


def falling_fences(attempts):
    for subject, group in grouped(attempts).items():
        for earlier, later in pairwise(group):
            if later.fence <= earlier.fence:
                yield Violation("fence", f"{subject}: {later} came after {earlier}")


def early_starts(attempts, boot_time):
    """`boot_time` is the true time less the uptime."""
    for attempt in attempts:
        if (early := attempt.tick / 1000 - boot_time - attempt.started) > CLOCK_SLACK:
            yield Violation("early", f"{attempt.subject}: {attempt} started {early:.3f} s before its tick")


def unaccounted_ticks(attempts, accounts):
    groups = grouped(attempts)
    for subject, account in accounts.items():
        ran = {attempt.tick for attempt in groups[subject]} | account.lost
        step, shared = gcd(*account.periods), lcm(*account.periods)
        ticks = range(min([account.first, *ran]), max([account.newest, *ran]) + 1, step)
        left = [tick for tick in ticks if tick not in ran]
        surely = sum(tick % shared == 0 for tick in left)
        counted = f"{account.not_run} are counted as skipped or missed"
        if account.not_run < surely:
            yield Violation("silent tick", f"{subject}: {surely} ticks never ran, but only {counted}")
        elif account.not_run > len(left):
            yield Violation("miscounted", f"{subject}: only {len(left)} ticks never ran, but {counted}")


def is_erased(task, erasures):
    return task.status is None and any(erasure.touches(task.sent, task.acknowledged) for erasure in erasures)


def unfinished_tasks(attempts, tasks, erasures):
    groups = grouped(attempts)
    for task in tasks:
        own = groups[task.subject]
        bears_out = {
            "ok": any(attempt.returned for attempt in own),
            "failed": task.lost or any(not attempt.returned for attempt in own),
            "cancelled": task.cancelled,
        }
        if task.status in ENDS and not bears_out.get(task.status):
            yield Violation("false end", f"{task.subject} is {task.status}, which its {len(own)} attempts belie")
        elif task.status not in ENDS and not is_erased(task, erasures):
            state = task.status or "gone"
            yield Violation("task lost", f"{task.subject}, acknowledged at {task.acknowledged:.3f}, is {state}")


def shared_processes(attempts):
    """Whatever one job does to its process, no other job may be there."""
    for group in grouped([one for one in attempts if not one.task], lambda one: (one.replica, one.pid)).values():
        for earlier, later in pairwise(group):
            if later.started < earlier.last_seen and later.name != earlier.name:
                yield Violation("neighbour", f"{later.name} {later} shared a process with {earlier.name} {earlier}")


def _is_for_a_neighbour(entry, crash_code):
    return entry.status == "lost" and (f"code {crash_code}" in entry.error or "killed to stop" in entry.error)


def failed_for_neighbours(histories, tasks, crash_code):
    """`histories` are of healthy jobs. A task that never crashes may be lost beside one, but is then tried at once."""
    for name, entries in histories.items():
        for entry in entries:
            if entry.status in ("failed", "timed_out") or _is_for_a_neighbour(entry, crash_code):
                yield Violation("neighbour", f"{name} {entry.status} at {entry.finished_at}: {entry.error}")
    for task in tasks:
        for entry in task.attempts:
            if _is_for_a_neighbour(entry, crash_code) and entry.retry_at != entry.finished_at and not task.cancelled:
                yield Violation("neighbour", f"{task.subject} paid a retry for attempt {entry.attempt}: {entry.error}")


def failed_runs(histories):
    """Each as the hook would name it, with when it ended. A result that came after its attempt was lost ends no run."""
    for subject, entries in histories.items():
        lost = {entry.fence for entry in entries if entry.status == "lost"}
        for entry in entries:
            if entry.status in FAILURES and not entry.retry_at and (entry.status == "lost" or entry.fence not in lost):
                tick = round(entry.scheduled_at.timestamp() * 1000)
                yield (subject, tick, entry.attempt), entry.finished_at.timestamp()


def untold_failures(failures, told, until):
    for run, ended in failures:
        if ended <= until and run not in told:
            yield Violation("untold", f"{run[0]}: attempt {run[2]} of tick {run[1]} never reached the failure hook")


def is_orphan_erased(run, ended, erasures, survivors):
    """Whether its alert was erased when no runner had it. `survivors` are the runs whose runner saw a later loss."""
    is_erased = any(one.touches(ended, ended) and one.until < ended + ADOPTED_WITHIN for one in erasures)
    return is_erased and run not in survivors


def idle(attempts, names):
    runs = Counter(attempt.name for attempt in attempts)
    return sorted(name for name in names if runs[name] < 2)


def too_little(attempts, names, faults, began, ended):
    """A fleet that does nothing breaks no other rule. The faults lasted from `began` to `ended`."""
    if unproven := idle(attempts, names):
        yield Violation("too little ran", f"fewer than two runs of {', '.join(unproven)}")
    if (under_fire := sum(began <= attempt.started <= ended for attempt in attempts)) < faults:
        yield Violation("too little ran", f"{under_fire} runs started during {faults} faults")


def not_resumed(attempts, names, since):
    resumed = {attempt.name for attempt in attempts if attempt.started > since}
    for name in sorted(set(names) - resumed):
        yield Violation("stuck", f"{name} has not run since the faults ended")
