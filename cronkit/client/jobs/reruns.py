"""Reading the time that a triggered run is for."""

from datetime import date, datetime, time, timedelta

from cronkit.client.checks import instant_ms
from cronkit.definitions.context import moment
from cronkit.errors import UsageError
from cronkit.policy.records import Record
from cronkit.policy.reruns import has_fixed_ticks, is_past_tick, nearest_ticks, ticks_in
from cronkit.policy.timing import schedule_of
from cronkit.storage.history import read_histories
from cronkit.stores import HISTORY, Store


def tick_to_rerun(store: Store, record: Record, wanted: date, force: bool, now: int) -> int:
    schedule = schedule_of(record.plan)
    assert schedule
    history = [entry for entry in (*read_histories(store, [record], HISTORY)[0], record.failure) if entry]
    if isinstance(wanted, date) and not isinstance(wanted, datetime):
        start = instant_ms(datetime.combine(wanted, time(), schedule.zone), "scheduled_at")
        end = instant_ms(datetime.combine(wanted + timedelta(1), time(), schedule.zone), "scheduled_at")
        ticks = ticks_in(schedule, history, start, end)
        tick = min(ticks) if len(ticks) == 1 else None
        problem = ("has no tick", "has one tick, which has not come yet", "has more than one tick")[min(len(ticks), 2)]
        instant, shown = start if tick is None else tick, str(wanted)
    else:
        instant = tick = instant_ms(wanted, "scheduled_at")
        problem, shown = "has not come yet" if tick > now else "is not one of its ticks", _local(tick, schedule.tz)
    if force or not has_fixed_ticks(schedule, now) or (tick is not None and is_past_tick(schedule, history, tick, now)):
        return instant
    nearest = " and ".join(_local(one, schedule.tz) for one in nearest_ticks(schedule, instant, now))
    raise UsageError(
        f"Job {record.name!r} was not triggered: {shown} {problem}. The nearest ticks that have passed are "
        f"{nearest or 'none'}. To run it all the same, give --force (force=True). That is one more run, beside those "
        "of its ticks; one for a tick to come shares that tick's run_id."
    )


def _local(tick: int, tz: str) -> str:
    return moment(tick, tz).isoformat().replace("+00:00", "Z")
