"""Ticks that other cron libraries state in their own tests, where their dialect agrees with ours."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from cronkit.errors import ScheduleError
from cronkit.schedules import parse_schedule

TABLE = Path(__file__).parents[3] / "shared" / "data" / "cron_cases.jsonl"
CASES = [json.loads(line) for line in TABLE.read_text().splitlines()] if TABLE.exists() else []


@pytest.mark.skipif(not CASES, reason="the table of cases is not distributed with the project")
@pytest.mark.parametrize("case", CASES, ids=[case["expr"] for case in CASES])
def test_case(case):
    if case["expected"] == "refused":
        with pytest.raises(ScheduleError):
            parse_schedule(case["expr"], case["tz"])
        return
    schedule = parse_schedule(case["expr"], case["tz"])
    tick = datetime.fromisoformat(case["after"])
    for expected in case["expected"]:
        tick = schedule.next_after(tick)
        assert tick.astimezone(UTC) == datetime.fromisoformat(expected)
