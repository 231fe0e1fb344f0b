"""The JSON that a Sidekiq worker expects."""

from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

ACTIVE_JOB = "sidekiq-activejob"
DRIVERS = (ACTIVE_JOB, "sidekiq")

_WRAPPER = "ActiveJob::QueueAdapters::SidekiqAdapter::JobWrapper"


class RubyJob(NamedTuple):
    driver: str
    class_name: str
    queue: str
    retry: bool | int
    args: list[Any]

    def payload(self, run_id: UUID, now: datetime) -> dict[str, Any]:
        payload = {
            "class": self.class_name,
            "args": self.args,
            "queue": self.queue,
            "retry": self.retry,
            "jid": run_id.hex[:24],
            # Sidekiq 8 would read a whole number as milliseconds.
            "created_at": now.timestamp(),
            "enqueued_at": now.timestamp(),
        }
        if self.driver == ACTIVE_JOB:
            payload |= {"class": _WRAPPER, "wrapped": self.class_name, "args": [self._active_job(run_id, now)]}
        return payload

    def _active_job(self, run_id: UUID, now: datetime) -> dict[str, Any]:
        return {
            "job_class": self.class_name,
            "job_id": str(run_id),
            "provider_job_id": None,
            "queue_name": self.queue,
            "priority": None,
            "arguments": [*self.args[:-1], *map(_as_keywords, self.args[-1:])],
            "executions": 0,
            "exception_executions": {},
            "locale": "en",  # As from Ponos, so that a job's output does not change with the move.
            "enqueued_at": now.strftime("%Y-%m-%dT%H:%M:%SZ"),
        }


def _as_keywords(argument: Any) -> Any:
    """As in a Ruby call, a table in last place is keywords. One in ActiveJob's own notation is left as it is."""
    if isinstance(argument, dict) and not any(key.startswith("_aj_") for key in argument):
        return {**argument, "_aj_ruby2_keywords": list(argument)}
    return argument
