"""A declared job or a task handler, with its options checked."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypedDict, get_args

from cronkit.definitions.backoff import Backoff, BackoffLike, read_backoff
from cronkit.definitions.parameters import Parameters, parameters_of
from cronkit.definitions.secret_urls import check_secret_url
from cronkit.definitions.signal import AbortSignal
from cronkit.durations import DAY, SECOND, Duration, format_ms, to_ms
from cronkit.errors import UsageError
from cronkit.schedules import Between, Schedule, ScheduleLike, between, parse_schedule

Overlap = Literal["skip", "queue", "replace"]
CatchUp = Literal["latest", "all"]

LONGEST_NAME = 128
TASK_BACKOFF = (1, 2, 4)
TASK_CONCURRENCY = 32


class _SharedOptions(TypedDict, total=False):
    backoff: BackoffLike | None
    attempts: int | None
    timeout: Duration | None
    isolate: bool
    capture: bool
    lease: Duration | None
    warn_after: Duration | None


class JobOptions(_SharedOptions, total=False):
    tz: str
    overlap: Overlap
    catch_up: CatchUp
    expires: Duration | None
    jitter: Duration | None
    signal: AbortSignal | None
    heartbeat: str | None


class TaskOptions(_SharedOptions, total=False):
    concurrency: int
    pace: tuple[Duration, Duration] | Between | None


class Definition(NamedTuple):
    """Durations are in milliseconds."""

    name: str
    fn: Callable[..., Any]
    parameters: Parameters
    place: str
    """The file and line that declared it."""
    backoff: Backoff | None
    timeout: int | None
    isolate: bool
    capture: bool
    lease: int | None
    warn_after: int | None
    schedule: Schedule | None = None
    """None for a task handler."""
    args: Mapping[str, Any] | None = None
    overlap: Overlap = "skip"
    catch_up: CatchUp = "latest"
    expires: int | None = None
    jitter: int = 0
    signal: AbortSignal | None = None
    concurrency: int = TASK_CONCURRENCY
    pace: tuple[int, int] | None = None
    heartbeat: str | None = None
    by_decorator: bool = False


def define_job(
    name: str,
    schedule: ScheduleLike,
    fn: Callable[..., Any],
    args: Mapping[str, Any] | None,
    options: JobOptions,
    place: str,
) -> Definition:
    try:
        _check_option_names(options, JobOptions.__optional_keys__)
        if args is not None and not (isinstance(args, Mapping) and all(isinstance(key, str) for key in args)):
            raise UsageError(f"args is {args!r:.80}: give a mapping from parameter names to values")
        signal = options.get("signal")
        if signal is not None and not isinstance(signal, AbortSignal):
            raise UsageError(f"signal is {signal!r:.80}: give a cronkit.AbortSignal()")
        tz = options.get("tz", schedule.tz if isinstance(schedule, Schedule) else "UTC")
        jitter, heartbeat = options.get("jitter"), options.get("heartbeat")
        shared = _shared(name, fn, options, place)
        shared.parameters.check(args or ())
        return shared._replace(
            schedule=parse_schedule(schedule, tz),
            args=dict(args) if args else None,
            overlap=choose("overlap", options.get("overlap", "skip"), get_args(Overlap)),
            catch_up=choose("catch_up", options.get("catch_up", "latest"), get_args(CatchUp)),
            expires=positive_ms(options.get("expires"), "expires"),
            jitter=0 if jitter is None else to_ms(jitter, "jitter"),
            signal=signal,
            heartbeat=None if heartbeat is None else check_secret_url(heartbeat, "heartbeat"),
        )
    except UsageError as error:
        raise type(error)(f"Job {name!r:.140} ({place}): {error}") from None


def define_handler(name: str, fn: Callable[..., Any], options: TaskOptions, place: str) -> Definition:
    try:
        _check_option_names(options, TaskOptions.__optional_keys__)
        pace = _read_pace(options.get("pace"))
        concurrency = options.get("concurrency", 1 if pace else TASK_CONCURRENCY)
        if type(concurrency) is not int or concurrency < 1:
            raise UsageError(f"concurrency is {concurrency!r:.80}: give a whole number of 1 or more")
        if pace and concurrency != 1:
            raise UsageError("pace runs tasks one at a time, so it cannot go with concurrency: remove one of them")
        if pace is None and "backoff" not in options:
            options = {**options, "backoff": TASK_BACKOFF}
        return _shared(name, fn, options, place)._replace(concurrency=concurrency, pace=pace)
    except UsageError as error:
        raise type(error)(f"Task handler {name!r:.140} ({place}): {error}") from None


def _shared(name: str, fn: Callable[..., Any], options: _SharedOptions, place: str) -> Definition:
    check_name(name)
    isolate, capture = options.get("isolate", False), options.get("capture", True)
    for option, value in (("isolate", isolate), ("capture", capture)):
        if not isinstance(value, bool):
            raise UsageError(f"{option} is {value!r:.80}: give True or False")
    lease = positive_ms(options.get("lease"), "lease")
    if lease is not None and not SECOND <= lease <= DAY:
        raise UsageError(f"lease is {format_ms(lease)}: give from 1s to 1d. It is renewed for as long as the job runs")
    backoff = read_backoff(options.get("backoff"), options.get("attempts"))
    timeout = positive_ms(options.get("timeout"), "timeout")
    warn_after = positive_ms(options.get("warn_after"), "warn_after")
    return Definition(name, fn, parameters_of(fn), place, backoff, timeout, isolate, capture, lease, warn_after)


def check_name(name: object) -> None:
    if not isinstance(name, str) or not 1 <= len(name) <= LONGEST_NAME or not name.isprintable() or name.isspace():
        raise UsageError(f"the name is {name!r:.140}: give text of 1 to {LONGEST_NAME} printable characters")


def positive_ms(value: Duration | None, what: str) -> int | None:
    if value is None:
        return None
    if ms := to_ms(value, what):
        return ms
    raise UsageError(f"{what} is {value!r}: give a duration above zero, or leave it out")


def choose(what: str, value: Any, choices: tuple[Any, ...]) -> Any:
    if value not in choices:
        raise UsageError(f"{what} is {value!r:.80}.{suggest(value, choices)} Use one of: {', '.join(choices)}")
    return value


def suggest(value: object, choices: tuple[str, ...] | list[str]) -> str:
    """A sentence naming the nearest choice, with a leading space, or nothing."""
    from difflib import get_close_matches

    return "".join(f" Did you mean {near!r}?" for near in get_close_matches(str(value)[:200], choices, n=1))


def _check_option_names(options: Mapping[str, object], known: frozenset[str]) -> None:
    for name in options.keys() - known:
        names = sorted(known)
        raise UsageError(f"there is no option {name!r}.{suggest(name, names)} The options are: {', '.join(names)}")


def _read_pace(pace: object) -> tuple[int, int] | None:
    if pace is None:
        return None
    if isinstance(pace, tuple | list) and len(pace) == 2:
        if not any(to_ms(bound, "pace") for bound in pace):
            return 0, 0
        pace = between(*pace)
    if not isinstance(pace, Between):
        raise UsageError(f'pace is {pace!r:.80}: give the shortest and the longest pause, such as ("3s", "5s")')
    return pace.low_ms, pace.high_ms
