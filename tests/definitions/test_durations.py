from datetime import timedelta

import pytest

from cronkit import UsageError
from cronkit.durations import format_ms, to_ms


@pytest.mark.parametrize(
    ("value", "ms", "text"),
    [
        (0, 0, "0s"),
        (0.25, 250, "250ms"),
        ("90", 90_000, "1m30s"),
        (" 1H 30m ", 5_400_000, "1h30m"),
        ("1.5s", 1500, "1s500ms"),
        ("1w", 604_800_000, "7d"),
        (timedelta(days=1, milliseconds=1), 86_400_001, "1d1ms"),
    ],
)
def test_reading_and_writing(value, ms, text):
    assert (to_ms(value), format_ms(ms), to_ms(text)) == (ms, text, ms)


@pytest.mark.parametrize(
    "value", [-1, "-1s", timedelta(seconds=-1), float("nan"), float("inf"), 10**400, True, None, "", "1h30", "1mo", [1]]
)
def test_refusals(value):
    with pytest.raises(UsageError, match=r"timeout is .*give a number of seconds"):
        to_ms(value, "timeout")
