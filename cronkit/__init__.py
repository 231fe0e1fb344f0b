"""Scheduled work that runs once per tick and never overlaps, on any number of replicas."""

from typing import TYPE_CHECKING

from cronkit.api.app import App
from cronkit.api.app import default_app as app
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

if TYPE_CHECKING:
    from cronkit import testing as testing
else:

    def __getattr__(name):
        """`cronkit.testing` loads the runner and time-machine, so it is imported on first use."""
        if name != "testing":
            raise AttributeError(f"module 'cronkit' has no attribute {name!r}")
        from importlib import import_module

        return import_module("cronkit.testing")


__all__ = [
    "AbortSignal",
    "Aborted",
    "App",
    "Context",
    "CronkitError",
    "DamagedRecord",
    "Event",
    "NoRetry",
    "NoStore",
    "NotFound",
    "Schedule",
    "ScheduleError",
    "StoreUnavailable",
    "StoreVersionError",
    "UsageError",
    "app",
    "between",
    "cron",
    "exponential",
    "parse_schedule",
]
