"""Adding a key again while its task runs, and adding from a task that has been cancelled."""

import threading
import time
from datetime import UTC, datetime

import pytest

from cronkit import Aborted, App, UsageError
from cronkit.storage import adding
from tests.support import wait_until

AT = datetime(2020, 1, 1, tzinfo=UTC)


def runs_of(app, first, second):
    """The second add comes while the first runs."""
    runs, release = [], threading.Event()

    @app.task("charge")
    def charge(ctx, **args):
        runs.append((ctx.run_id, args))
        release.wait(10)

    heard = []
    app.on("success")(lambda event: heard.append(event.run_id))
    task = app.tasks.add("charge", key="inv-7", **first)
    with app.running():
        wait_until(lambda: runs)
        assert app.tasks.add("charge", key="inv-7", **second) == task
        release.set()
        wait_until(lambda: app.tasks.get(task).status == "ok")
    assert heard == [run_id for run_id, _ in runs]
    return runs


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"args": {"a": 1, "b": 2}, "tags": {"t": ["x", "y"]}}, {"args": {"b": 2, "a": 1}, "tags": {"t": ["y", "x"]}}),
        ({"at": AT}, {"at": AT, "expires": "36500d"}),
    ],
)
def test_the_same_add_again_does_nothing(app, first, second):
    assert len(runs_of(app, first, second)) == 1


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {"delay": 0}),
        ({"at": AT}, {}),
        ({"at": AT, "args": {"a": 1}}, {"at": AT, "args": {"a": True}}),
        ({"tags": {"t": "x"}}, {"tags": {"t": "y"}}),
    ],
)
def test_any_other_add_gives_one_more_run_with_its_own_run_id(app, first, second):
    (one, _), (other, args) = runs_of(app, first, second)
    assert one != other and args == second.get("args", {})


@pytest.mark.parametrize("through_ctx", [True, False])
def test_a_task_that_adds_its_own_key_and_then_fails_is_retried_as_it_was(app, through_ctx):
    runs = []

    @app.task("crawl", backoff=[0])
    def crawl(ctx, page):
        runs.append((page, ctx.attempt, ctx.run_id))
        if page == 1:
            (ctx.add_task if through_ctx else app.tasks.add)("crawl", args={"page": 2}, key="site")
            assert ctx.attempt == 2

    task = app.tasks.add("crawl", args={"page": 1}, key="site")
    with app.running():
        wait_until(lambda: app.tasks.get(task).status == "ok")
    assert [run[:2] for run in runs] == [(1, 1), (1, 2), (2, 1)]
    assert runs[0][2] == runs[1][2] != runs[2][2]


@pytest.mark.parametrize("key", [None, "own"])
@pytest.mark.parametrize("through_ctx", [True, False])
def test_a_cancel_that_lands_in_the_middle_of_an_add_still_stops_it(app, monkeypatch, key, through_ctx):
    errors, follow = [], adding.follow

    def cancel_then_follow(*args):
        monkeypatch.undo()
        assert app.tasks.cancel(task) == 1
        return follow(*args)

    @app.task("poll")
    def poll(ctx):
        monkeypatch.setattr(adding, "follow", cancel_then_follow)
        try:
            (ctx.add_task if through_ctx else app.tasks.add)("poll", delay="1h", key=key)
        except Aborted as error:
            errors.append(error)

    task = app.tasks.add("poll", key=key)
    app.run_due()
    assert (len(errors), app.tasks.count(status=["pending", "running"])) == (1, 0)


@pytest.mark.parametrize("wanted", [{"tags": {"user": "U1"}}, {"name": "poll"}])
def test_a_cancel_ends_every_chain(store_url, wanted):
    app = App(store_url)

    @app.task("poll")
    def poll(ctx):
        time.sleep(0.002)
        ctx.add_task(delay=0)

    with app.running():
        for _ in range(5):
            done = app.tasks.count(status="ok")
            app.tasks.add_many([{"name": "poll", "tags": {"user": "U1"}}] * 10)
            wait_until(lambda done=done: app.tasks.count(status="ok") > done + 20)
            assert app.tasks.cancel(**wanted) >= 10
            wait_until(lambda: not app.tasks.count(status=["pending", "running"]))
    app.store.close()


def shared_references(leaf):
    for _ in range(30):
        leaf = [leaf, leaf]
    return leaf


@pytest.mark.parametrize(
    "options",
    [
        {"args": {"a": shared_references([])}},
        {"args": {"a": ["x" * 200_000] * 200_000}},
        {"args": shared_references(1)},
        {"tags": {"a": shared_references("x")}},
    ],
    ids=["nested", "wide", "not a mapping", "tags"],
)
def test_shared_references_are_refused(app, options):
    with pytest.raises(UsageError, match=r"too large|give a mapping|give text"):
        app.tasks.add("a", **options)


def test_a_result_of_shared_references_is_described(app):
    app.task("a")(lambda: shared_references(1))
    task = app.tasks.add("a")
    app.run_due()
    assert "over 65,536 bytes" in app.tasks.get(task).result
