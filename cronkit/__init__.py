"""Scheduled work that runs once per tick and never overlaps, on any number of replicas."""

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
