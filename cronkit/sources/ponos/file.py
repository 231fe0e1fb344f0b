"""A Ponos file, checked as a whole before anything runs."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from cronkit import UsageError
from cronkit.definitions.definition import check_name, choose
from cronkit.sources.ponos.entries import PonosEntry, read_entry
from cronkit.sources.ponos.payload import ACTIVE_JOB, DRIVERS
from cronkit.sources.ponos.queues import Queues
from cronkit.sources.ponos.tables import read_table, read_text


class PonosFile(NamedTuple):
    queues: Queues
    entries: dict[str, PonosEntry]


def read_file(path: Path) -> PonosFile:
    with _naming(str(path)):
        top = read_table(_parse(path), ("driver", "redis", "schedule"))
        driver = choose("driver", read_text(top, "driver", example=ACTIVE_JOB).lower(), DRIVERS)
        schedule = top.get("schedule")
        if not schedule or not isinstance(schedule, dict):
            raise UsageError("it has no entries: give each a heading such as [schedule.report], a period and a job")
    with _naming(f"{path}, [redis]"):
        redis = read_table(top.get("redis", {}), ("url",))
        queues = Queues(read_text(redis, "url", example="redis://localhost:6379/0"))
    entries = {}
    for name, table in schedule.items():
        with _naming(place_of(path, name)):
            check_name(name)
            entries[name] = read_entry(table, driver)
    return PonosFile(queues, entries)


def place_of(path: Path, name: str) -> str:
    return f"{path}, [schedule.{name}]"


def _parse(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"it cannot be read from {path.absolute().parent}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError("it is not UTF-8 text, which TOML requires: save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"it is not valid TOML: {error}") from None


@contextmanager
def _naming(place: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise type(error)(f"{place}: {error}") from None
