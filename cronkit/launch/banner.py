"""What a runner says as it starts."""

import logging
import time
from itertools import islice

from cronkit.durations import SECOND
from cronkit.runner.coordinator import Coordinator
from cronkit.runner.reporting.log_lines import timestamp
from cronkit.schedules import parse_schedule
from cronkit.storage.layout import JOB

log = logging.getLogger("cronkit")

_MOST_LISTED = 50


def announce(coordinator: Coordinator, namespace: str) -> None:
    store, jobs, handlers = coordinator.connection.store, coordinator.jobs.plans, coordinator.tasks.handlers
    log.info("Runner %s is using %s, namespace %s.", coordinator.heartbeat.me.id, store.name, namespace)
    if store.name.startswith("memory:"):
        log.warning("memory:// is for tests: nothing is shared with other processes, so stored tasks never run.")
    for key, plan in islice(jobs.items(), _MOST_LISTED):
        schedule = parse_schedule(plan.schedule or "", plan.tz)
        tick = schedule.next_ms(int(time.time() * SECOND))
        when = "" if tick is None else f" ({schedule.tz}), next at {timestamp(tick)}"
        log.info("Job %s: %s%s", key.removeprefix(JOB), schedule.describe(), when)
    if len(jobs) > _MOST_LISTED:
        log.info("And %s more jobs, which `cronkit check` lists.", f"{len(jobs) - _MOST_LISTED:,}")
    if handlers:
        log.info("Task handlers: %s", ", ".join(handlers))
