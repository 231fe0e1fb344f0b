from datetime import timedelta

import pytest

from cronkit import AbortSignal, ScheduleError, UsageError, between, parse_schedule


def test_defaults(declare):
    job = declare()
    assert (job.backoff, job.timeout, job.expires, job.lease, job.signal) == (None,) * 5
    assert (job.schedule.tz, job.overlap, job.catch_up, job.jitter, job.isolate) == ("UTC", "skip", "latest", 0, False)


@pytest.mark.parametrize(
    ("option", "value", "kept"),
    [
        ("timeout", 90, 90_000),
        ("expires", "1h30m", 5_400_000),
        ("jitter", timedelta(seconds=2), 2000),
        ("jitter", None, 0),
        ("lease", "1s", 1000),
        ("overlap", "replace", "replace"),
        ("catch_up", "all", "all"),
        ("isolate", True, True),
        ("signal", signal := AbortSignal(), signal),
    ],
)
def test_options(declare, option, value, kept):
    assert getattr(declare(**{option: value}), option) == kept


def test_a_parsed_schedule_keeps_its_zone_unless_tz_is_given(declare):
    paris = parse_schedule("0 2 * * *", "Europe/Paris")
    assert declare(schedule=paris).schedule.tz == "Europe/Paris"
    assert declare(schedule=paris, tz="Asia/Tokyo").schedule.tz == "Asia/Tokyo"


@pytest.mark.parametrize(
    ("options", "value", "fix"),
    [
        ({"timeout": 0}, "timeout is 0", "above zero"),
        ({"timeout": "soon"}, "timeout is 'soon'", '"90s"'),
        ({"expires": -1}, "expires is -1", "number of seconds"),
        ({"jitter": False}, "jitter is False", "number of seconds"),
        ({"lease": 0.5}, "lease is 500ms", "from 1s to 1d"),
        ({"lease": "2d"}, "lease is 2d", "from 1s to 1d"),
        ({"overlap": "que"}, "overlap is 'que'", "Did you mean 'queue'?"),
        ({"catch_up": True}, "catch_up is True", "latest, all"),
        ({"isolate": "yes"}, "isolate is 'yes'", "True or False"),
        ({"signal": "SIGTERM"}, "signal is 'SIGTERM'", "AbortSignal()"),
        ({"tz": "Europe/Pariss"}, "Europe/Pariss", "Europe/Paris'"),
        ({"timout": 5}, "'timout'", "Did you mean 'timeout'?"),
        ({"args": [1]}, "args is [1]", "mapping"),
        ({"backoff": 5}, "backoff is 5", "[1, 4, 8]"),
        ({"backoff": "5s"}, "backoff is '5s'", "[1, 4, 8]"),
        ({"backoff": [1, -4]}, "backoff is -4", "number of seconds"),
        ({"backoff": [1], "attempts": 3}, "attempts=", "one delay for each retry"),
    ],
)
def test_a_refusal_names_the_job_the_value_and_the_fix(declare, options, value, fix):
    with pytest.raises(UsageError) as refusal:
        declare(**options)
    for part in ("Job 'billing'", "conftest.py:", value, fix):
        assert part in str(refusal.value)


def test_a_bad_schedule_is_a_schedule_error(declare):
    with pytest.raises(ScheduleError, match=r"Job 'billing'.*never comes"):
        declare(schedule="0 0 30 2 *")


@pytest.mark.parametrize(
    ("options", "delays", "concurrency", "pace"),
    [
        ({}, (1000, 2000, 4000), 32, None),
        ({"backoff": None, "concurrency": 2}, None, 2, None),
        ({"pace": ("3s", "5s")}, None, 1, (3000, 5000)),
        ({"pace": between(3, 5), "backoff": [1]}, (1000,), 1, (3000, 5000)),
        ({"pace": (0, 0)}, None, 1, (0, 0)),
    ],
)
def test_handler_options(app, options, delays, concurrency, pace):
    app.task("remind", **options)(lambda user: None)
    handler = app.registry.handlers["remind"]
    assert (handler.backoff and handler.backoff.delays, handler.concurrency, handler.pace) == (
        delays,
        concurrency,
        pace,
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"concurrency": 0}, "concurrency is 0: give a whole number"),
        ({"pace": "3s"}, "pace is '3s': give the shortest and the longest"),
        ({"pace": (5, 3)}, "5s is longer than 3s"),
        ({"pace": (3, 5), "concurrency": 2}, "remove one"),
        ({"overlap": "skip"}, "no option 'overlap'"),
    ],
)
def test_bad_handler_options(app, options, message):
    with pytest.raises(UsageError, match=f"Task handler 'remind'.*{message}"):
        app.task("remind", **options)(lambda: None)
