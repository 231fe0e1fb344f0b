"""The keys and labels of the stored format."""

from functools import lru_cache
from hashlib import blake2b

from cronkit.policy.records import Record, TaskStatus
from cronkit.policy.status import is_failing_task, is_stuck
from cronkit.policy.timing import wake_at

JOB = "job:"
TASK = "task:"
LAST_SYNC = "sync"
VERSIONS = "versions"

JOBS = "jobs"
"""Every declared job, by name. Runners keep these in memory, so a claim moves nothing in the index."""
DROPPED = "dropped"
"""Jobs that a newer deploy dropped, by when."""
RUNNERS = "runners"
OPEN = "open:"
"""Then `status:handler`: unfinished tasks, by when they next need a runner."""
DONE = "done:"
"""Then `status:handler`: finished tasks, by when they ended."""
TROUBLE = "trouble:"
"""Then `stuck:handler` or `failing:handler`: unfinished tasks that are so."""
ALERTS = "alerts:"
"""Then `channel:runner`: the alerts that the runner has yet to deliver, by when they arose."""


def digest(*parts: object) -> str:
    return blake2b(ascii(parts).encode(), digest_size=16).hexdigest()


def key_of(record: Record) -> str:
    return TASK + record.task.id if record.task else JOB + record.name


def log_key(record_key: str) -> str:
    return "log:" + record_key


def pace_key(handler: str) -> str:
    return "pace:" + handler


def unique_key(handler: str, key: str) -> str:
    """Its body is the id of the task that last used the key."""
    return "key:" + digest(handler, key)


def origin_key(origin: str) -> str:
    """Its body is the id of the task that this `ctx.add_task` call made."""
    return "origin:" + origin


def status_label(status: TaskStatus, handler: str) -> str:
    return f"{OPEN if status in ('pending', 'running') else DONE}{status}:{handler}"


def split_status_label(label: str) -> tuple[str, str]:
    """The status and the handler."""
    _, status, handler = label.split(":", 2)
    return status, handler


@lru_cache(maxsize=4096)
def tag_label(name: str, value: str) -> str:
    """Tasks with this tag, by when they were added."""
    return "tag:" + digest(name, value)


def labels_of(record: Record) -> tuple[tuple[str, int], ...]:
    """A task's first label is its status."""
    task = record.task
    if task is None:
        return ((JOBS, 0),) if record.dropped is None else ((JOBS, 0), (DROPPED, record.dropped))
    status = (status_label(record.task_status, record.name), task.ended if task.end else wake_at(record) or 0)
    labels: tuple[tuple[str, int], ...] = (status,)
    if record.run and is_stuck(record):
        labels += ((f"{TROUBLE}stuck:{record.name}", 0),)
    if record.last and not task.end and is_failing_task(record):
        labels += ((f"{TROUBLE}failing:{record.name}", 0),)
    if not task.tags:
        return labels
    tags = {tag_label(name, value): task.created for name, values in task.tags.items() for value in values}
    return (*labels, *tags.items())
