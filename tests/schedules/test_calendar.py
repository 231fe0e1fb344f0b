"""Worked examples. The expected ticks come from docs/schedules.md and a calendar, never from running cronkit."""

from datetime import UTC, datetime

import pytest

from cronkit.errors import ScheduleError
from cronkit.schedules import parse_schedule

# Each case is an expression, then a starting time followed by the next ticks.
IN_UTC = [
    # Leap days. 2100 has none, and 2400 has one.
    ("45 6 28-31 2 *", "2027-02-01 2027-02-28T06:45 2028-02-28T06:45 2028-02-29T06:45"),
    ("45 6 29 2,3 *", "2099-12-01 2100-03-29T06:45"),
    ("45 6 29 2,3 *", "2399-12-01 2400-02-29T06:45 2400-03-29T06:45"),
    ("0 18 L-28 1-3 *", "2027-01-01 2027-01-03T18:00 2027-03-03T18:00 2028-01-03T18:00 2028-02-01T18:00"),
    ("0 18 * 2 TUE#5", "2026-01-01 2028-02-29T18:00 2056-02-29T18:00"),
    # The ends of months and years, and the Unix epoch.
    ("50 23 31 * *", "2026-07-31T23:50 2026-08-31T23:50 2026-10-31T23:50 2026-12-31T23:50 2027-01-31T23:50"),
    ("20 7 * * THU,FRI", "2026-12-26 2026-12-31T07:20 2027-01-01T07:20 2027-01-07T07:20"),
    ("0 7 10 3,11 *", "2026-11-10T07:00:01 2027-03-10T07:00 2027-11-10T07:00"),
    ("40 */11 * * *", "1969-12-31T12:00 1969-12-31T22:40 1970-01-01T00:40 1970-01-01T11:40"),
    # A step starts again with its field.
    ("*/25 * * * *", "2026-04-08T10:30 2026-04-08T10:50 2026-04-08T11:00 2026-04-08T11:25"),
    ("0 5/9 * * *", "2026-04-08T06:00 2026-04-08T14:00 2026-04-08T23:00 2026-04-09T05:00"),
    ("0 0 */15 * *", "2026-03-02 2026-03-16 2026-03-31 2026-04-01 2026-04-16 2026-05-01"),
    ("0 0 2 */5 *", "2026-02-01 2026-06-02 2026-11-02 2027-01-02"),
    ("0 0 * * WED/2", "2026-04-06 2026-04-08 2026-04-10 2026-04-15"),  # weekdays end on Saturday
    ("0 0 * * 3-7/2", "2026-04-06 2026-04-08 2026-04-10 2026-04-12 2026-04-15"),
    ("3,10-29/8 16 * * *", "2026-04-08T16:03 2026-04-08T16:10 2026-04-08T16:18 2026-04-08T16:26 2026-04-09T16:03"),
    # Ranges that wrap.
    ("58-1 9 * * *", "2026-04-08T09:00 2026-04-08T09:01 2026-04-08T09:58 2026-04-08T09:59 2026-04-09T09:00"),
    ("0 0 30-2 * *", "2026-01-30 2026-01-31 2026-02-01 2026-02-02 2026-03-01"),
    ("0 0 6 OCT-APR/3 *", "2026-05-01 2026-10-06 2027-01-06 2027-04-06 2027-10-06"),
    ("0 0 * * THU-TUE/2", "2026-04-08 2026-04-09 2026-04-11 2026-04-13 2026-04-16"),
    # Names, and leading zeros.
    ("05 08 03 june-AUGUST *", "2026-07-04 2026-08-03T08:05 2027-06-03T08:05"),
    ("0 0 * Sep,12 wednesday", "2026-09-24 2026-09-30 2026-12-02"),
    # W stays within its month. 1 August 2026 and 31 July 2027 are Saturdays, and 28 February 2027 is a Sunday.
    ("30 17 1W 8,11 *", "2026-07-01 2026-08-03T17:30 2026-11-02T17:30"),
    ("30 17 28W 2,3 *", "2027-01-01 2027-02-26T17:30 2027-03-29T17:30"),
    ("30 17 30W 1-3 *", "2027-01-01 2027-01-29T17:30 2027-03-30T17:30"),
    ("30 17 LW 7-10 *", "2027-07-01 2027-07-30T17:30 2027-08-31T17:30 2027-09-30T17:30 2027-10-29T17:30"),
    # The last and the nth weekday.
    ("0 0 * * 4L", "2026-10-30 2026-11-26 2026-12-31 2027-01-28"),
    ("0 0 * * WED#5", "2026-01-01 2026-04-29 2026-07-29 2026-09-30 2026-12-30"),
    ("0 0 * * 7#1,0#3", "2026-02-28 2026-03-01 2026-03-15 2026-04-05"),
    # Both day fields: either is enough, unless one starts with * or is ?.
    ("0 0 8,11 * WED", "2026-04-02 2026-04-08 2026-04-11 2026-04-15"),
    ("0 0 L * 1L", "2026-07-01 2026-07-27 2026-07-31 2026-08-31 2026-09-28"),
    ("0 0 4W * TUE", "2026-07-01 2026-07-03 2026-07-07"),
    ("0 0 */6 * THU", "2026-01-02 2026-02-19 2026-03-19 2026-05-07"),
    ("0 0 20 * */6", "2026-01-01 2026-06-20 2026-09-20 2026-12-20"),
    ("0 0 20 * ?", "2026-01-01 2026-01-20 2026-02-20"),
    # Six fields, with seconds first.
    ("7 8 9 10 11 *", "2026-01-01 2026-11-10T09:08:07 2027-11-10T09:08:07"),
    ("*/45 59 23 L 12 ?", "2026-12-31T23:59:00.001 2026-12-31T23:59:45 2027-12-31T23:59:00"),
    ("59-0 30 4 * * *", "2026-04-08T04:29:59.999 2026-04-08T04:30:00 2026-04-08T04:30:59 2026-04-09T04:30:00"),
]

IN_A_ZONE = {
    # The date is the zone's, not UTC's.
    "Asia/Kathmandu": [("10 0 1 1 *", "2026-12-31T18:00Z 2027-01-01T00:10+05:45")],
    "Pacific/Honolulu": [("0 20 * * SAT", "2026-04-12T05:00Z 2026-04-11T20:00-10:00")],
    # In 2023, 02:00 to 03:00 was skipped on Sunday 26 March and repeated on Sunday 29 October.
    "Europe/Berlin": [
        ("10,50 2 * * SUN", "2023-03-20T00:00Z 2023-03-26T03:00+02:00 2023-04-02T02:10+02:00"),
        ("10 2 * * MON", "2023-03-25T00:00Z 2023-03-27T02:10+02:00"),
        ("*/40 2 * * *", "2023-03-25T02:30+01:00 2023-03-25T02:40+01:00 2023-03-27T02:00+02:00"),
        ("*/20 10 2 * * *", "2023-03-26T00:00Z 2023-03-26T03:00+02:00 2023-03-27T02:10+02:00"),
        ("10,50 2 * * *", "2023-10-29T02:05+01:00 2023-10-30T02:10+01:00"),
        ("*/40 2 * * *", "2023-10-29T02:05+02:00 2023-10-29T02:40+02:00 2023-10-29T02:00+01:00"),
    ],
    # 00:00 to 01:00 was skipped on 12 March and repeated on 5 November.
    "America/Havana": [
        ("@weekly", "2023-03-06T00:00Z 2023-03-12T01:00-04:00 2023-03-19T00:00-04:00"),
        ("@weekly", "2023-11-01T00:00Z 2023-11-05T00:00-04:00 2023-11-12T00:00-05:00"),
        ("@hourly", "2023-11-04T23:10-04:00 2023-11-05T00:00-04:00 2023-11-05T00:00-05:00 2023-11-05T01:00-05:00"),
    ],
    # 01:30 to 02:00 was repeated on 2 April, and 02:00 to 02:30 was skipped on 1 October.
    "Australia/Lord_Howe": [
        ("20,40 * * * *", "2023-04-02T01:25+11:00 2023-04-02T01:40+11:00 2023-04-02T01:40+10:30"),
        ("20,40 2 * * *", "2023-10-01T01:00+10:30 2023-10-01T02:30+11:00 2023-10-01T02:40+11:00"),
    ],
    # All of 30 December 2011 was skipped.
    "Pacific/Apia": [("0 16 30 * *", "2011-12-15T00:00Z 2011-12-31T00:00+14:00 2012-01-30T16:00+14:00")],
}

# Each field of six, with its lowest and highest value.
FIELDS = [
    ("second", 0, 59),
    ("minute", 0, 59),
    ("hour", 0, 23),
    ("day of month", 1, 31),
    ("month", 1, 12),
    ("day of week", 0, 7),
]


def assert_ticks(expr, tz, times):
    tick, *expected = times
    schedule = parse_schedule(expr, tz)
    # As text, so that the offset is checked as well as the instant.
    assert [(tick := schedule.next_after(tick)).isoformat() for _ in expected] == [one.isoformat() for one in expected]


@pytest.mark.parametrize(("expr", "times"), IN_UTC)
def test_ticks_in_utc(expr, times):
    assert_ticks(expr, "UTC", [datetime.fromisoformat(text).replace(tzinfo=UTC) for text in times.split()])


@pytest.mark.parametrize(("tz", "expr", "times"), [(tz, *case) for tz, cases in IN_A_ZONE.items() for case in cases])
def test_ticks_in_a_zone(tz, expr, times):
    assert_ticks(expr, tz, map(datetime.fromisoformat, times.split()))


@pytest.mark.parametrize(("name", "low", "high"), FIELDS)
def test_a_field_refuses_values_beyond_its_bounds_and_malformed_items(name, low, high):
    def with_item(item):
        return " ".join(item if other == name else "*" for other, _, _ in FIELDS)

    assert parse_schedule(with_item(f"{low},{high}")).next_ms(0)
    beyond = [f"{low - 1}", f"{high + 1}", f"{low}-{high + 1}", f"{high + 1}/2"]
    for item in [*beyond, "3,", "3-4-5", "3-*", "*-3", "**", "3/2/2", "3/-2", "3.5", "?,3"]:
        with pytest.raises(ScheduleError, match=f"not a valid {name}:"):
            parse_schedule(with_item(item))


@pytest.mark.parametrize(
    ("days", "reason"),
    [
        # A form in the wrong field.
        ("2#1 * *", "not a valid day of month"),
        ("MON * *", "not a valid day of month"),
        ("* L *", "not a valid month"),
        ("* ? *", "not a valid month"),
        ("* * 3W", "not a valid day of week"),
        ("* * MAY", "not a valid day of week"),
        # L, W and # take a single day.
        ("W * *", "not a valid day of month"),
        ("3-9W * *", "not a valid day of month"),
        ("* * 8L", "not a valid day of week"),
        ("* * TUE#1-2", "not a valid day of week"),
        # Dates that never come.
        ("31 6,9,11 *", "never comes"),
        ("L-29 2 *", "never comes"),
        ("*/31 * WED#2", "never comes"),
    ],
)
def test_refused_dates(days, reason):
    with pytest.raises(ScheduleError, match=reason):
        parse_schedule(f"30 17 {days}")
