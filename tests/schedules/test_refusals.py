from datetime import UTC, date, datetime
from functools import reduce

import pytest

from cronkit.errors import ScheduleError
from cronkit.schedules import between, parse_schedule

DEEP_LIST = reduce(lambda inner, _: [inner], range(5000), [1])


def refusal(function, *args):
    with pytest.raises(ScheduleError) as caught:
        function(*args)
    assert len(str(caught.value)) < 400
    return str(caught.value)


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("", "5 fields, not 0"),
        ("* * * *", "5 fields, not 4"),
        ("0 0 0 * * * 2030", "drop the last field"),
        ("CRON_TZ=UTC 0 2 * * *", "pass it as tz"),
        ("0 0 30 2 *", "L for its last day"),
        ("0 0 31W 4 *", "never comes"),
        ("*/90 * * * *", "@every 90m"),
        ("*/90 * * * * *", "@every 90s"),
        ("0 */36 * * *", "@every 36h"),
        ("0 0 */45 * *", "@every 45d"),
        ("*/0 * * * *", "from 1 to 60"),
        ("H * * * *", "jitter"),
        ("H(0-29)/10 * * * *", "jitter"),
        ("0 R * * *", "jitter"),
        ("60 * * * *", "0 to 59"),
        ("0 ? * * *", "0 to 23"),
        ("0 0 32W * *", "1 to 31"),
        ("0 0 L-31 * *", "L-1 to L-30"),
        ("0 0 * ju *", "JAN to DEC"),
        ("0 0 * * funday", "SUN to SAT"),
        ("0 0 * * FRI#6", "#1 to #5"),
        ("1,,2 * * * *", "a list (1,3)"),
        ("@reboot", "startup"),
        ("@fortnightly", "@weekly"),
        ("@daily 2", "@every 90s"),
        ("@every", "90s"),
        ("@every soon", "90s"),
        ("@every 0s", "at least 1ms"),
        ("@between 3s", "@between 3s 8s"),
    ],
)
def test_bad_text_is_named_with_its_fix(text, fix):
    message = refusal(parse_schedule, text)
    assert repr(text) in message
    assert fix in message


@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        (None, "None"),
        (90, "@every 90s"),
        ({}, "give a key"),
        ({"hours": 2}, "'hours': use minute, hour"),
        ({"hour": 24}, "0 to 23"),
        ({"hour": -1}, "cannot be -1"),
        ({"hour": True}, "cannot be True"),
        ({"hour": 1.5}, "cannot be 1.5"),
        ({"hour": []}, "cannot be []"),
        ({"hour": "1 2"}, "cannot be '1 2'"),
        ({"hour": {}}, "'every'"),
        ({"hour": {"step": 2}}, "'every'"),
        ({"hour": {"exact": 1, "every": 2}}, "'exact'"),
        ({"minute": {"every": 90}}, "@every 90m"),
        pytest.param({"hour": DEEP_LIST}, "whole number", id="deep"),
        pytest.param({"hour": range(10**30)}, "whole number", id="long list"),
        pytest.param({"hour": 10**5000}, "whole number", id="huge number"),
        pytest.param("1," * 10**6 + "1 * * * *", "too long", id="long text"),
        pytest.param("9" * 900 + " * * * *", "0 to 59", id="long number"),
    ],
)
def test_bad_values(expr, expected):
    assert expected in refusal(parse_schedule, expr)


@pytest.mark.parametrize(
    ("tz", "fix"),
    [
        ("Europe/Pariss", "'Europe/Paris'?"),
        ("new york", "'America/New_York'?"),
        ("Europe", "IANA"),
        ("localtime", "IANA"),
        ("+02:00", "IANA"),
        ("", "IANA"),
        (None, "IANA"),
        pytest.param("x" * 10**6, "IANA", id="long"),
    ],
)
def test_bad_zones(tz, fix):
    assert fix in refusal(parse_schedule, "@daily", tz)


def test_a_time_that_a_clock_change_always_skips():
    assert "always skips" in refusal(parse_schedule, "*/5 2 8-14 3 */7", "America/New_York")


@pytest.mark.parametrize(
    ("low", "high", "fix"), [(8, 3, "between('3s', '8s')"), (0, 0, "at least 1ms"), (-1, 3, "pause is -1")]
)
def test_bad_pauses(low, high, fix):
    assert fix in refusal(between, low, high)


@pytest.mark.parametrize(
    ("after", "fix"),
    [
        (datetime(2025, 1, 1), "with a zone"),
        (date(2025, 1, 1), "with a zone"),
        (datetime.max.replace(tzinfo=UTC), "year"),
    ],
)
def test_bad_starting_points(after, fix):
    assert fix in refusal(parse_schedule("@daily").next_after, after)
