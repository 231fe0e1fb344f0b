import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from cronkit.schedules import Between, between, parse_schedule

NEW_YEAR = datetime(2025, 1, 1, tzinfo=UTC)  # a Wednesday
DAY = 86_400_000


def ticks(schedule, after, count):
    return [after := schedule.next_after(after) for _ in range(count)]


@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        ("0 2 * * *", "01-01T02:00 01-02T02:00"),
        ("*/20 * * * * *", "01-01T00:00:20 01-01T00:00:40"),
        ("5/15 * * * *", "01-01T00:05 01-01T00:20"),
        ("*/60 * * * *", "01-01T01:00 01-01T02:00"),
        ("0 9-9 * * *", "01-01T09:00 01-02T09:00"),
        ("0 22-2 * * *", "01-01T01:00 01-01T02:00 01-01T22:00"),
        ("0 0 * * FRI-MON", "01-03 01-04 01-05 01-06 01-10"),
        ("0 0 * * 7-0", "01-05 01-12"),
        ("0 0 * * 0-7", "01-02 01-03 01-04 01-05 01-06"),
        ("0 0 * * 1-mon", "01-06 01-13"),
        ("0 0 ? February Monday,tues", "02-03 02-04"),
        ("0 0 13 * FRI#2", "01-10 01-13"),
        ("0 0 */2 * FRI", "01-03 01-17"),
        ("0 0 1-31/2 * THU", "01-02 01-03"),
        ("0 0 L,L-2 * *", "01-29 01-31 02-26 02-28"),
        ("0 0 LW 5,8 *", "05-30 08-29"),
        ("0 0 1W,15W 2,6 *", "02-03 02-14 06-02 06-16"),
        ("0 0 31W * *", "01-31 03-31 05-30"),
        ("0 0 * * 5L,MON#1", "01-06 01-31"),
        ("0 0 30 2 MON", "02-03 02-10"),
        ("@hourly", "01-01T01:00"),
        ("@DAILY", "01-02"),
        ("@midnight", "01-02"),
        ("@weekly", "01-05"),
        ("@monthly", "02-01"),
        ("@every 90s", "01-01T00:01:30 01-01T00:03"),
        ("@Every 1H 30M", "01-01T01:30 01-01T03:00"),
    ],
)
def test_next_ticks(expr, expected):
    wanted = [datetime.fromisoformat(f"2025-{text}").replace(tzinfo=UTC) for text in expected.split()]
    assert ticks(parse_schedule(expr), NEW_YEAR, len(wanted)) == wanted


@pytest.mark.parametrize("expr", ["@yearly", "@annually"])
def test_yearly(expr):
    assert parse_schedule(expr).next_after(NEW_YEAR) == NEW_YEAR.replace(year=2026)


def test_the_rarest_date_is_found():
    assert parse_schedule("0 0 29 2 */7").next_after(datetime(2088, 3, 1, tzinfo=UTC)).year == 2128


@pytest.mark.parametrize(
    ("expr", "day", "expected"),
    [
        ("30 2 * * *", "03-09", ["03-09T03:00:00-04:00", "03-10T02:30:00-04:00"]),
        ("0,30 2,3 * * *", "03-09", ["03-09T03:00:00-04:00", "03-09T03:30:00-04:00"]),
        ("30 * * * *", "03-09", ["03-09T01:30:00-05:00", "03-09T03:30:00-04:00"]),
        ("30 1 * * *", "11-02", ["11-02T01:30:00-04:00", "11-03T01:30:00-05:00"]),
        ("30 * * * *", "11-02", ["11-02T01:30:00-04:00", "11-02T01:30:00-05:00"]),
    ],
)
def test_clock_changes(expr, day, expected):
    schedule = parse_schedule(expr, "America/New_York")
    after = datetime.fromisoformat(f"2025-{day}T00:45").replace(tzinfo=schedule.zone)
    assert [tick.isoformat()[5:] for tick in ticks(schedule, after, 2)] == expected


def test_counts_over_a_year_of_downtime():
    start = int(NEW_YEAR.timestamp()) * 1000
    end = start + 365 * DAY
    every_second = parse_schedule("* * * * * *", "Europe/Paris")
    assert every_second.count_ms(start, end) == 365 * 86_400
    assert every_second.last_ms(start, end, 2) == [end - 1000, end]
    assert parse_schedule("30 2 * * *", "Europe/Paris").count_ms(start, end) == 365


@pytest.mark.parametrize("expr", ["* * * * *", "@every 1m"])
def test_empty_questions(expr):
    schedule = parse_schedule(expr)
    assert schedule.count_ms(DAY, 0) == schedule.count_ms(DAY, DAY) == 0
    assert schedule.last_ms(DAY, 0) == schedule.last_ms(0, DAY, 0) == []


@pytest.mark.parametrize(
    ("expr", "text"),
    [
        (" 0\t2\u00a0*  *\u200b Mon\n", "0 2 * * Mon"),
        ({"hour": {"every": 2}}, "0 */2 * * *"),
        ({"month": {"every": 3}}, "0 0 1 */3 *"),
        ({"minute": 5, "month": [1, 7]}, "5 * * 1,7 *"),
        ({"day_of_week": ["mon", 3]}, "0 0 * * mon,3"),
        ({"day_of_week": 1, "month": 6}, "0 0 * 6 1"),
        ({"day_of_month": {"exact": [1, "L"]}}, "0 0 1,L * *"),
        ({"hour": {"start": 9, "end": 17, "every": 2}}, "0 9-17/2 * * *"),
        ({"hour": {"start": 0, "every": 5}}, "0 0/5 * * *"),
        ({"hour": {"start": 20}}, "0 20/1 * * *"),
        ({"hour": {"end": 5}}, "0 0-5 * * *"),
        (between(3, timedelta(seconds=8)), "@between 3s 8s"),
    ],
)
def test_text_reads_back(expr, text):
    schedule = parse_schedule(expr)
    assert schedule.text == str(schedule) == text
    assert parse_schedule(text) is schedule


def test_a_schedule_moves_to_the_given_zone():
    moved = parse_schedule(parse_schedule("0 2 * * *"), "Asia/Tokyo")
    assert moved.tz == "Asia/Tokyo"
    assert moved.next_after(NEW_YEAR).isoformat() == "2025-01-02T02:00:00+09:00"
    assert moved != parse_schedule("0 2 * * *")


def test_between_keeps_its_bounds():
    schedule = parse_schedule("@between 250ms 1m30s")
    assert isinstance(schedule, Between)
    assert (schedule.low_ms, schedule.high_ms) == (250, 90_000)
    assert schedule == between(0.25, "90s")


@pytest.mark.parametrize("expr", ["@manual", between(3, 8)])
def test_schedules_without_ticks(expr):
    schedule = parse_schedule(expr)
    assert schedule.next_after(NEW_YEAR) is None
    assert (schedule.next_ms(0), schedule.count_ms(0, DAY), schedule.last_ms(0, DAY)) == (None, 0, [])


@pytest.mark.parametrize(
    ("expr", "interval_ms"),
    [
        ("* * * * * *", 1000),
        ("*/7 * * * *", 240_000),
        ("0 9 * * 1-5", DAY),
        ("0 0,23 * * *", DAY // 24),
        ("0 0,23 * * MON", DAY // 24 * 23),
        ("@weekly", 7 * DAY),
        ("@monthly", 28 * DAY),
        ("0 0 29 2 *", 1461 * DAY),
        ("@every 90s", 90_000),
        ("@between 3s 8s", 3000),
        ("@manual", None),
    ],
)
def test_interval(expr, interval_ms):
    assert parse_schedule(expr, "Europe/Paris").interval_ms == interval_ms


def test_needs_neither_croniter_nor_the_machines_zones_for_an_ordinary_schedule():
    code = (
        "import sys; from cronkit.schedules import parse_schedule;"
        "print(parse_schedule('0 9 * * 1-5', 'Asia/Tokyo').next_ms(0), 'croniter' in sys.modules)"
    )
    environment = {**os.environ, "PYTHONTZPATH": "", "TZ": "America/Lima"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == f"{DAY} False\n"
