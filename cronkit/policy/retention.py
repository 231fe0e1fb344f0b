"""How long things stay in the store once they are no longer in use."""

from collections.abc import Container

from cronkit.durations import DAY, MINUTE
from cronkit.policy.records import Record
from cronkit.policy.runners import Runner

KEPT_FOR = 7 * DAY
"""Finished tasks, what points at them, and jobs that a deploy dropped."""

_SILENT_RUNNERS_KEPT_FOR = 10 * MINUTE


def may_delete_runner(runner: Runner, now: int) -> bool:
    return now - runner.seen > _SILENT_RUNNERS_KEPT_FOR


def may_delete_job(record: Record, declared: Container[str], now: int) -> bool:
    """For a job that was dropped `KEPT_FOR` ago. An older deploy may still declare it, or have run it since."""
    return record.name not in declared and (record.last is None or record.last.finished < now - KEPT_FOR)
