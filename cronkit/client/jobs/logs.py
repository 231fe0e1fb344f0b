"""Reading what attempts printed."""

from datetime import datetime

from msgspec import Struct

from cronkit.client.jobs.lookup import read_job
from cronkit.definitions.context import moment
from cronkit.errors import NotFound, UsageError
from cronkit.storage.layout import TASK, log_key
from cronkit.storage.output import Text, outputs_in
from cronkit.storage.rows import load
from cronkit.storage.task_ids import is_task_id
from cronkit.stores import Store


class Log(Struct, frozen=True):
    """One attempt's `print` and `logging` output, and its traceback."""

    scheduled_at: datetime
    attempt: int
    fence: int
    running: bool
    text: str
    """If it was long, a line in the middle says how much was left out."""
    length: int
    """How many characters the attempt wrote, kept or not."""
    omitted_at: int
    omitted: int

    def since(self, length: int) -> str:
        """What has come since an earlier reading that had this `length`."""
        gap_end = self.omitted_at + self.omitted
        if not self.omitted or length <= self.omitted_at:
            return self.text[length:]
        tail = self.text[len(self.text) - (self.length - max(length, gap_end)) :]
        return _gap(gap_end - length) + tail if length < gap_end else tail


def read_logs(store: Store, job: str | None, task: str | None) -> list[Log]:
    if (job is None) == (task is None):
        raise UsageError("Give either a job's name or a task's id")
    if job is not None:
        row = read_job(store, job)[1]
    elif isinstance(task, str) and is_task_id(task) and (found := store.read([TASK + task])[1][0]):
        row = found
    else:
        raise NotFound(f"There is no task with the id {task!r:.80}. `cronkit tasks list` shows the ids.")
    record = load(row).record
    running = record.fence if record.holder else None
    outputs = outputs_in(store.read([log_key(row.key)])[1][0])
    return [Log(moment(one.tick), one.attempt, one.fence, one.fence == running, *_join(one.text)) for one in outputs]


def _join(text: Text) -> tuple[str, int, int, int]:
    whole = text.head + _gap(text.omitted) + text.tail
    return whole, len(text.head) + text.omitted + len(text.tail), len(text.head), text.omitted


def _gap(omitted: int) -> str:
    return f"\n[... {omitted:,} characters left out ...]\n" if omitted else ""
