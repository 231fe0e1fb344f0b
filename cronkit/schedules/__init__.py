"""From a schedule as users write it to the instants at which it ticks. Stateless and thread-safe."""

from cronkit.schedules.base import Schedule
from cronkit.schedules.intervals import Between, between
from cronkit.schedules.parse import ScheduleLike, parse_schedule

__all__ = ["Between", "Schedule", "ScheduleLike", "between", "parse_schedule"]
