"""Reading what the task calls are given, before any of it reaches the store."""

import re
from collections.abc import Mapping, Sequence, Set
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal, TypedDict

from cronkit.client.checks import brief, check_text, instant_ms
from cronkit.client.tasks.args import encode_args
from cronkit.definitions.definition import check_name, choose, positive_ms
from cronkit.definitions.handler import Call
from cronkit.definitions.registry import Registry
from cronkit.durations import Duration, to_ms
from cronkit.errors import UsageError
from cronkit.policy.records import Plan, TaskStatus
from cronkit.schedules import ScheduleLike, parse_schedule
from cronkit.storage.adding import NewTask
from cronkit.storage.search import STATUSES, Filter, SearchCursor

LONGEST_KEY = 512
LONGEST_TAG = 256
MOST_TAG_VALUES = 32

Tags = Mapping[str, str | Sequence[str]]
Statuses = str | Sequence[str] | Set[str]


class AddOptions(TypedDict, total=False):
    args: Mapping[str, Any] | None
    at: datetime | None
    delay: Duration | None
    cron: ScheduleLike | None
    tz: str
    key: str | None
    if_exists: Literal["replace", "keep"]
    tags: Tags | None
    expires: Duration | None
    jitter: Duration | None


_OPTIONS = tuple(AddOptions.__annotations__)
_ITEM_KEYS = frozenset({"name", *_OPTIONS})
_plan = lru_cache(maxsize=256)(Plan)


def read_new_task(registry: Registry, item: Mapping[str, Any]) -> NewTask:
    """`item` holds `name` and the options of `add`."""
    name, args = item.get("name"), item.get("args")
    try:
        if isinstance(name, Call):
            given_twice = args is not None
            name, args = name
            if given_twice:
                raise UsageError("with_args already gives the arguments: leave out args")
        elif callable(name):
            raise UsageError("give the handler's name as text, or its function's .with_args(...)")
        return _read_new_task(registry, name, {} if args is None else args, item)
    except UsageError as error:
        raise type(error)(f"Task {name!r:.140}: {error}") from None


def _read_new_task(registry: Registry, name: Any, args: object, item: Mapping[str, Any]) -> NewTask:
    if not _ITEM_KEYS.issuperset(item):
        choose("an option", next(key for key in item if key not in _ITEM_KEYS), _OPTIONS)
    check_name(name)
    if name in registry.jobs:
        raise UsageError("that is a declared job, not a task handler: run it with app.trigger(name)")
    at, delay, cron, key, tags = item.get("at"), item.get("delay"), item.get("cron"), item.get("key"), item.get("tags")
    if (at is not None) + (delay is not None) + (cron is not None) > 1:
        given = " and ".join(when for when in ("at", "delay", "cron") if item.get(when) is not None)
        raise UsageError(f"{given} each say when it runs: give only one")
    return NewTask(
        str.__str__(name),  # A subclass of str could not be stored.
        encode_args(args, registry.handlers.get(name)),
        _read_plan(cron, item.get("tz", "UTC"), item.get("expires"), item.get("jitter")),
        None if at is None else instant_ms(at, "at"),
        None if delay is None else to_ms(delay, "delay"),
        None if tags is None else _read_tags(tags) or None,
        None if key is None else read_key(key),
        "if_exists" in item and choose("if_exists", item["if_exists"], ("replace", "keep")) == "keep",
    )


def _read_plan(cron: ScheduleLike | None, tz: str, expires: Duration | None, jitter: Duration | None) -> Plan:
    text = None
    if cron is not None:
        schedule = parse_schedule(cron, tz)
        if schedule.interval_ms is None:
            raise UsageError(f"cron is {schedule.text!r}, which never ticks: add the task when it should run")
        text = schedule.text
    elif tz != "UTC":
        parse_schedule("@manual", tz)
    jitter_ms = 0 if jitter is None else to_ms(jitter, "jitter")
    return _plan(text, tz, expires=positive_ms(expires, "expires"), jitter=jitter_ms)


def read_key(key: object) -> str:
    return check_text(key, "key", LONGEST_KEY)


def _read_tags(tags: object) -> dict[str, list[str]]:
    if not isinstance(tags, Mapping):
        raise UsageError(f'tags is {brief(tags)}: give a mapping such as {{"user": "U1"}}')
    read = {}
    for name, given in tags.items():
        values = given if isinstance(given, list | tuple) else (given,)
        read[check_text(name, "a tag's name", LONGEST_TAG)] = [
            check_text(value, f"the tag {name!r:.80}", LONGEST_TAG) for value in values
        ]
    if (count := sum(len(values) or 1 for values in read.values())) > MOST_TAG_VALUES:
        raise UsageError(f"tags has {count:,} values: give at most {MOST_TAG_VALUES}")
    return read


def read_statuses(status: Statuses | None, choices: tuple[TaskStatus, ...] = STATUSES) -> tuple[TaskStatus, ...]:
    if status is None:
        return choices
    given = status if status and isinstance(status, list | tuple | set | frozenset) else (status,)
    chosen = {choose("status", one, choices) for one in given}
    return tuple(one for one in choices if one in chosen)


def read_filter(status: Statuses | None, name: str | None, tags: Tags | None) -> Filter:
    if name is not None:
        check_name(name)
    wanted = {} if tags is None else _read_tags(tags)
    for tag, values in wanted.items():
        if not values:
            raise UsageError(f"the tag {tag!r:.80} is an empty list, which would match every task: give a value")
    return Filter(read_statuses(status), name, wanted)


def write_cursor(cursor: SearchCursor) -> str:
    return f"{cursor.source}.{cursor.place[0]}.{cursor.place[1]}"


def read_cursor(text: str, wanted: Filter) -> SearchCursor:
    match = re.fullmatch(r"([\w:]+)\.([0-9]{1,15})\.([\w:]{1,40})", text) if isinstance(text, str) else None
    if match is None or match[1] not in (*wanted.statuses, *wanted.tag_labels):
        raise UsageError(f"cursor is {text!r:.80}: give the cursor of a page that had the same filters")
    return SearchCursor(match[1], (int(match[2]), match[3]))
