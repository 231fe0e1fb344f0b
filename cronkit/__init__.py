"""Scheduled work that runs once per tick and never overlaps, on any number of replicas."""

from typing import TYPE_CHECKING

from cronkit.application import App
from cronkit.application import default_app as app
from cronkit.definitions.backoff import exponential
from cronkit.definitions.context import Context
from cronkit.definitions.hooks import Event
from cronkit.definitions.signal import AbortSignal
from cronkit.errors import (
    Aborted,
    CronkitError,
    DamagedRecord,
    NoRetry,
    NoStore,
    NotFound,
    ScheduleError,
    StoreUnavailable,
    StoreVersionError,
    UsageError,
)
from cronkit.schedules import Schedule, between, parse_schedule

cron = app.cron

# These are imported on first use, so that declaring a job stays quick.
_RESULT_TYPES = {
    "cronkit.client.results": (
        "Attempt",
        "Backlog",
        "Checked",
        "Clash",
        "Damaged",
        "DeclaredHandler",
        "DeclaredJob",
        "JobStatus",
        "Progress",
        "Running",
        "RunnerStatus",
        "Status",
        "Steered",
        "Triggered",
    ),
    "cronkit.policy.status": ("JobState", "Problem"),
    "cronkit.client.jobs.logs": ("Log",),
    "cronkit.client.jobs.survey": ("Survey",),
    "cronkit.client.tasks.results": ("TaskInfo", "TaskPage"),
    "cronkit.storage.summary": ("Summary",),
}

if TYPE_CHECKING:
    from cronkit import testing as testing
    from cronkit.client.jobs.logs import Log
    from cronkit.client.jobs.survey import Survey
    from cronkit.client.results import (
        Attempt,
        Backlog,
        Checked,
        Clash,
        Damaged,
        DeclaredHandler,
        DeclaredJob,
        JobStatus,
        Progress,
        RunnerStatus,
        Running,
        Status,
        Steered,
        Triggered,
    )
    from cronkit.client.tasks.results import TaskInfo, TaskPage
    from cronkit.policy.status import JobState, Problem
    from cronkit.storage.summary import Summary
else:

    def __getattr__(name):
        from importlib import import_module

        if name == "testing":
            return import_module("cronkit.testing")
        for module, names in _RESULT_TYPES.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"module 'cronkit' has no attribute {name!r}")


__all__ = [
    "AbortSignal",
    "Aborted",
    "App",
    "Attempt",
    "Backlog",
    "Checked",
    "Clash",
    "Context",
    "CronkitError",
    "Damaged",
    "DamagedRecord",
    "DeclaredHandler",
    "DeclaredJob",
    "Event",
    "JobState",
    "JobStatus",
    "Log",
    "NoRetry",
    "NoStore",
    "NotFound",
    "Problem",
    "Progress",
    "RunnerStatus",
    "Running",
    "Schedule",
    "ScheduleError",
    "Status",
    "Steered",
    "StoreUnavailable",
    "StoreVersionError",
    "Summary",
    "Survey",
    "TaskInfo",
    "TaskPage",
    "Triggered",
    "UsageError",
    "app",
    "between",
    "cron",
    "exponential",
    "parse_schedule",
]
