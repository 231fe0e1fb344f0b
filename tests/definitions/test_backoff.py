from datetime import timedelta

import pytest
import tenacity

from cronkit import UsageError, exponential


@pytest.mark.parametrize(
    ("options", "delays"),
    [
        ({"backoff": [0, "250ms", timedelta(minutes=1)]}, (0, 250, 60_000)),
        ({"backoff": exponential()}, (1000, 2000, 4000, 8000)),
        ({"backoff": exponential("10s", factor=3, maximum="1m", attempts=4)}, (10_000, 30_000, 60_000)),
        ({"backoff": exponential(), "attempts": 2}, (1000,)),
        ({"backoff": tenacity.wait_incrementing(1, 2), "attempts": 4}, (1000, 3000, 5000)),
    ],
)
def test_forms(declare, options, delays):
    assert declare(**options).backoff.delays == delays


def test_an_empty_list_does_not_declare_the_job_safe_to_repeat(declare):
    assert declare(backoff=[]).backoff is None


def test_exponential_does_not_overflow():
    assert exponential(attempts=1100).delays[-1] == 3_600_000


def test_jitter_is_drawn_for_each_failure():
    delays = {exponential(jitter=1).delay_after(1, OSError()) for _ in range(20)}
    assert len(delays) > 1
    assert all(2000 <= delay <= 3000 for delay in delays)


def test_a_strategy_sees_the_error(declare):
    backoff = declare(backoff=lambda state: getattr(state.outcome.exception(), "errno", 1), attempts=2).backoff
    assert (backoff.delays, backoff.delay_after(0, OSError(30, "busy"))) == ((1000,), 30_000)


@pytest.mark.parametrize("wait", [-1, float("nan"), float("inf"), 1e30, None])
def test_a_strategy_with_a_bad_wait_is_refused_when_declared(declare, wait):
    with pytest.raises(UsageError, match=r"Job 'billing'.*gave for attempt 2 is .*number of seconds"):
        declare(backoff=lambda state: 1 if state.attempt_number == 1 else wait, attempts=3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backoff": tenacity.wait_fixed(1)}, "add attempts=5"),
        ({"backoff": tenacity.wait_fixed(-1), "attempts": 2}, "attempt 1 is -1"),
        ({"backoff": tenacity.wait_exponential(), "attempts": 100}, "100 years"),
        ({"backoff": tenacity.wait_fixed(1), "attempts": 0}, "attempts is 0"),
        ({"backoff": tenacity.wait_fixed(1), "attempts": True}, "attempts is True"),
        ({"backoff": tenacity.stop_after_attempt(3), "attempts": 3}, "is False"),
        ({"backoff": lambda state: 1 / 0, "attempts": 2}, "ZeroDivisionError"),
    ],
)
def test_bad_strategies(declare, options, message):
    with pytest.raises(UsageError, match=message):
        declare(**options)


@pytest.mark.parametrize("options", [{"factor": 0.5}, {"factor": float("nan")}, {"initial": -1}, {"maximum": "x"}])
def test_bad_exponentials(options):
    with pytest.raises(UsageError, match=f"{next(iter(options))} is"):
        exponential(**options)
