"""Whose code sets a job's plan: of the live runners that declare it, the last started."""

from collections.abc import Container
from typing import NamedTuple

from cronkit.durations import MINUTE
from cronkit.policy.records import Plan, Record
from cronkit.policy.runners import Runner

LONGEST_DEPLOY = 5 * MINUTE
"""Old and new runners that are both live for longer are taken to be meant to stay."""


class NewerDeploys(NamedTuple):
    """The live runners that started after this one, and the jobs that any of them declares."""

    runners: list[Runner]
    jobs: Container[str]


def started_after(me: Runner, others: list[Runner]) -> list[Runner]:
    return [other for other in others if other.start_order > me.start_order]


def older_versions(me: Runner, others: list[Runner]) -> set[str]:
    """The ids of the runners of this app that started before this one, and declare other jobs."""
    earlier = (other for other in others if other.start_order < me.start_order)
    return {other.id for other in earlier if other.app == me.app and other.jobs_digest != me.jobs_digest}


def is_as_declared(record: Record, plan: Plan, app: str) -> bool:
    return record.plan == plan and record.dropped is None and record.app == app


def may_run(record: Record, plan: Plan) -> bool:
    """No function runs on a schedule that its own code did not declare."""
    return record.plan.schedule == plan.schedule and record.plan.tz == plan.tz


def is_served_once(me: Runner, others: list[Runner]) -> bool:
    """One `--once` beside runners that stay does not excuse their absence later."""
    return me.once and all(other.once for other in others if other.app == me.app)


def may_redeclare(record: Record, app: str, newer: NewerDeploys, now: int) -> bool:
    """For a job that this runner declares differently. A newer deploy keeps its own plan, and what it dropped.

    A runner that outlives the deploy takes its dropped jobs back, so that its death does not pass unnoticed.
    """
    was_just_dropped = record.dropped is not None and now < record.dropped + LONGEST_DEPLOY
    dropped_by_newer = was_just_dropped and any(runner.app == app for runner in newer.runners)
    return record.name not in newer.jobs and not dropped_by_newer


def may_drop(record: Record, app: str, newer: NewerDeploys) -> bool:
    """For a job that this runner does not declare. It is dropped if only earlier deploys of the same app did."""
    return record.app == app and not record.dropped and record.name not in newer.jobs
