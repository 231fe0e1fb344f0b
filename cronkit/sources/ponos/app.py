"""An app with one job for each entry of a Ponos file."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import UUID

from msgspec.structs import asdict, replace

from cronkit import App, Context
from cronkit.client.results import Checked, DeclaredJob
from cronkit.sources.ponos.file import place_of, read_file

_AN_HOUR_OF_RETRIES = (1, 2, 4, 8, 15, 30, *[60] * 59)


class DeclaredPush(DeclaredJob, frozen=True, kw_only=True):
    payload: dict[str, Any]
    """What would be pushed, with zeros for the ids."""


class SidekiqApp(App):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._queues, self._entries = read_file(path)
        super().__init__(None if "CRONKIT_URL" in os.environ else self._queues.url)
        for name, entry in self._entries.items():
            # A push is brief and safe to repeat, so even a nightly one can move to another replica quickly.
            self.add_job(name, entry.schedule, self._push, backoff=_AN_HOUR_OF_RETRIES, overlap="queue", lease="10s")

    def check(self) -> Checked:
        checked = super().check()
        return replace(checked, jobs=[self._with_payload(job) for job in checked.jobs])

    def _with_payload(self, job: DeclaredJob) -> DeclaredJob:
        if job.name not in self._entries:
            return job
        payload = self._entries[job.name].job.payload(UUID(int=0), job.next_run_at or datetime.now(UTC))
        return replace(DeclaredPush(**asdict(job), payload=payload), place=place_of(self._path, job.name))

    def _push(self, ctx: Context) -> None:
        job = self._entries[ctx.name].job
        payload = job.payload(UUID(ctx.run_id), datetime.now(UTC))
        is_new = self._queues.push_once(self.address()[1], ctx, payload)
        outcome = "was pushed" if is_new else "had already been pushed"
        ctx.log.info("%s %s for this tick (queue %s, jid %s)", job.class_name, outcome, job.queue, payload["jid"])


def load_file(path: Path) -> App:
    """Raises UsageError, naming the file and the entry. No connection is made."""
    return SidekiqApp(path)
