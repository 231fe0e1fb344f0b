from functools import partial, wraps
from typing import Annotated

import pytest

from cronkit import Context, UsageError


def annotated(annotation):
    def job(run): ...

    job.__annotations__["run"] = annotation
    return job


def logged(fn):
    @wraps(fn)
    def wrapper(*args, **kwargs):
        return fn(*args, **kwargs)

    return wrapper


async def report(region, ctx): ...


def generator():
    yield


class Service:
    def sync(self, ctx): ...
    async def __call__(self, ctx, region="eu"): ...


@pytest.mark.parametrize(
    "annotation",
    [Context, Context | None, Annotated[Context, ""], "Context", "cronkit.Context | None", "Optional[Context]"],
)
def test_the_context_by_annotation(declare, annotation):
    assert declare(annotated(annotation)).parameters.context == "run"


@pytest.mark.parametrize(
    ("fn", "is_async", "context", "by_position"),
    [
        (lambda: None, False, None, False),
        (lambda *args, **kwargs: None, False, None, False),
        (lambda ctx, /: None, False, "ctx", True),
        (lambda *, ctx: None, False, "ctx", False),
        (lambda limit=5, ctx=None: None, False, "ctx", False),
        (partial(report, "eu"), True, "ctx", True),
        (partial(report, region="eu"), True, "ctx", False),
        (Service().sync, False, "ctx", True),
        (Service(), True, "ctx", True),
        (partial(Service(), region="us"), True, "ctx", True),
        (logged(lambda ctx: None), False, "ctx", True),
    ],
)
def test_kinds_of_callable(declare, fn, is_async, context, by_position):
    assert declare(fn).parameters[:3] == (is_async, context, by_position)


def test_args_supply_parameters_and_are_copied(declare):
    args = {"region": "eu"}
    job = declare(report, args=args)
    args.clear()
    assert job.args == {"region": "eu"}


@pytest.mark.parametrize(
    ("fn", "args", "message"),
    [
        (report, None, "needs 'region', which nothing supplies"),
        (logged(report), None, "needs 'region'"),
        (Service.sync, None, "needs 'self'"),
        (annotated("ContextManager"), None, "needs 'run'"),
        (report, {"regoin": "eu"}, "has 'regoin', but the function takes region"),
        (report, {"region": "eu", "ctx": 1}, "gets the context"),
        (lambda region, /: None, {"region": "eu"}, "remove the /"),
        (generator, None, "remove the yield"),
        (partial(generator), None, "remove the yield"),
        (None, None, "without calling it"),
    ],
)
def test_a_function_that_cannot_be_called_is_refused(declare, fn, args, message):
    with pytest.raises(UsageError, match=f"Job 'billing'.*{message}"):
        declare(fn, args=args)
