"""The waits between a run's attempts."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from cronkit.durations import SECOND, Duration, to_ms
from cronkit.errors import UsageError

if TYPE_CHECKING:
    from tenacity import RetryCallState

WaitStrategy = Callable[["RetryCallState"], float]
MOST_ATTEMPTS = 10_000


class Backoff(NamedTuple):
    delays: tuple[int, ...]
    """Milliseconds before each retry. For a strategy these are samples, which serve when an attempt is lost."""
    strategy: WaitStrategy | None = None
    looks_like_milliseconds: bool = False

    def delay_after(self, retries_used: int, error: BaseException) -> int | None:
        """The strategy's answer for this failure, if there is a strategy."""
        return _ask(self.strategy, retries_used + 1, error) if self.strategy else None


BackoffLike = Sequence[Duration] | Backoff | WaitStrategy


def exponential(
    initial: Duration = 1, *, factor: float = 2, maximum: Duration = "1h", attempts: int = 5, jitter: Duration = 0
) -> Backoff:
    """Delays that start at `initial` and grow by `factor` up to `maximum`, for `attempts` attempts in all."""
    import tenacity

    if isinstance(factor, bool) or not isinstance(factor, int | float) or not factor >= 1:
        raise UsageError(f"factor is {factor!r}: give a number of 1 or more")
    strategy = tenacity.wait_exponential(
        multiplier=to_ms(initial, "initial") / SECOND, exp_base=factor, max=to_ms(maximum, "maximum") / SECOND
    ) + tenacity.wait_random(0, to_ms(jitter, "jitter") / SECOND)
    return _sample(strategy, attempts)


def read_backoff(backoff: BackoffLike | None, attempts: int | None) -> Backoff | None:
    if isinstance(backoff, Backoff):
        return backoff if attempts is None or backoff.strategy is None else _sample(backoff.strategy, attempts)
    if callable(backoff):
        if attempts is None:
            raise UsageError("backoff is a wait strategy, which never stops by itself: add attempts=5, say")
        return _sample(backoff, attempts)
    if attempts is not None:
        raise UsageError("attempts= goes with a wait strategy. With a list, give one delay for each retry")
    if backoff is None:
        return None
    if isinstance(backoff, str | bytes) or not isinstance(backoff, Sequence) or len(backoff) >= MOST_ATTEMPTS:
        raise UsageError(
            f"backoff is {backoff!r:.80}: give a list of fewer than {MOST_ATTEMPTS:,} delays such as [1, 4, 8], "
            "exponential(...), or a tenacity wait strategy with attempts="
        )
    delays: Sequence[Any] = backoff
    if not delays:
        return None
    ms = tuple(to_ms(delay, "a delay in backoff") for delay in delays)
    # Seconds tend to be small, or whole minutes. Lists that come from Deno.cron are round hundreds and thousands.
    round_numbers = all(isinstance(delay, int | float) and delay % 50 == 0 for delay in delays)
    return Backoff(ms, None, round_numbers and max(delays) >= 500 and any(delay % 60 for delay in delays))


def _sample(strategy: WaitStrategy, attempts: int) -> Backoff:
    if type(attempts) is not int or not 1 <= attempts <= MOST_ATTEMPTS:
        raise UsageError(f"attempts is {attempts!r}: give a whole number from 1 to {MOST_ATTEMPTS:,}")
    lost = RuntimeError("the attempt was lost")
    return Backoff(tuple(_ask(strategy, number, lost) for number in range(1, attempts)), strategy)


def _ask(strategy: WaitStrategy, attempt: int, error: BaseException) -> int:
    import tenacity

    state = tenacity.RetryCallState(tenacity.Retrying(), None, (), {})
    state.attempt_number = attempt
    state.set_exception((type(error), error, None))
    try:
        seconds: Any = strategy(state)
    except Exception as failure:
        raise UsageError(f"backoff raised {failure!r} for attempt {attempt}: it must return seconds") from failure
    return to_ms(seconds, f"the delay that backoff gave for attempt {attempt}")
