"""The calls that read. Each imports its work late, so that declaring a job stays quick."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

from cronkit.api.connection import Connection
from cronkit.definitions.context import moment
from cronkit.schedules import ScheduleLike, parse_schedule

if TYPE_CHECKING:
    from cronkit.api.logs import Log
    from cronkit.api.results import Attempt, Checked, Status
    from cronkit.api.survey import Condition, Survey


class Reading(Connection):
    def status(self, job: str | None = None, *, limit: int | None = None, cursor: str | None = None) -> Status:
        """Every job, or one, with the live runners and the unfinished tasks. It needs only the store.

        `limit` gives one page of jobs, and that page's `cursor` gives the next.
        """
        from cronkit.api.overview import read_status

        return read_status(self.store, self.namespace, job, limit, cursor)

    def survey(self, search: str = "", *, only: Condition | None = None, limit: int = 50, page: int = 1) -> Survey:
        """How many jobs are in each condition, and one page of those that match, each with its recent history.

        `search` is part of a name, in any case. `only` is "failed", "overdue" or a state.
        """
        from cronkit.api.survey import read_survey

        return read_survey(self.store, search, only, limit, page)

    def history(self, job: str, *, limit: int | None = None) -> list[Attempt]:
        """The job's attempts, and the ticks that it skipped or missed, newest first."""
        from cronkit.api.overview import read_history

        return read_history(self.store, job, limit)

    def logs(self, job: str | None = None, *, task: str | None = None) -> list[Log]:
        """What the last attempts of a job, or of the task with this id, printed and logged. Newest first."""
        from cronkit.api.logs import read_logs

        return read_logs(self.store, job, task)

    def health(self) -> bool:
        """Whether a runner on this host, with this store and namespace, has turned its loop in the last 15 s."""
        from cronkit.runner.health import is_healthy

        return is_healthy(self.store.name, self.namespace)

    def now(self) -> datetime:
        """The store's clock, which is the one that decides what is due."""
        from cronkit.ledger.fleet import store_time

        return moment(store_time(self.store))

    def next(self, expr: ScheduleLike, n: int = 5, *, tz: str = "UTC", after: datetime | None = None) -> list[datetime]:
        """A schedule's next ticks, in UTC. There are none if the clock does not drive it. It needs no store."""
        from cronkit.api.previews import next_ticks

        return next_ticks(parse_schedule(expr, tz), n, after)

    def check(self) -> Checked:
        """What this app declares. Raises `UsageError` if that is nothing. It needs no store."""
        from cronkit.api.previews import check_registry

        return check_registry(self.registry)
