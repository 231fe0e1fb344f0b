import threading
from contextlib import nullcontext

from cronkit import between
from tests.embedded.tools import wait_for_attempts
from tests.support import wait_until


def test_hooks_hear_a_runs_events_in_order(app):
    heard = []
    for event in ("startup", "start", "retry", "failure", "success", "shutdown"):
        app.on(event)(lambda event: heard.append(event))
    app.add_job("job", between("1h", "2h"), lambda: 1 / 0, backoff=["10ms"])
    with app.running():
        wait_for_attempts(app, "job", 2)
    assert [(event.event, event.attempt) for event in heard] == [
        ("startup", 0),
        ("start", 1),
        ("retry", 1),
        ("start", 2),
        ("failure", 2),
        ("shutdown", 0),
    ]
    assert len({event.run_id for event in heard[1:-1]}) == 1
    assert heard[4].error == "ZeroDivisionError: division by zero"


def test_a_hook_that_raises_or_hangs_harms_no_job_and_no_other_hook(app, caplog):
    release, heard = threading.Event(), []
    app.on("start")(lambda: 1 / 0)
    app.on("start")(lambda: release.wait(60))
    app.on("start")(lambda: heard.append(1))
    app.add_job("job", between("10ms", "20ms"), lambda: None)
    with app.running():
        assert {entry.status for entry in wait_for_attempts(app, "job", 3)} == {"ok"}
        wait_until(lambda: len(heard) >= 3 and "has not returned" in caplog.text)
        release.set()
    assert "ZeroDivisionError" in caplog.text


def test_around_wraps_each_attempt_in_its_own_thread_outermost_first(app):
    seen = {"plain": [], "awaiting": []}

    def note(ctx, what):
        seen[ctx.name].append((what, threading.get_ident()))

    @app.around
    def outer(ctx):
        note(ctx, "outer")
        try:
            yield
        except ValueError:
            note(ctx, "outer saw the error")
            raise

    @app.around
    async def inner(ctx):
        seen[ctx.name].append(("inner", seen[ctx.name][0][1]))
        yield

    app.around(lambda: nullcontext())

    @app.task("plain", backoff=[])
    def plain(ctx):
        note(ctx, "job")
        raise ValueError

    @app.task("awaiting", backoff=[])
    async def awaiting(ctx):
        plain(ctx)

    app.tasks.add_many([{"name": name} for name in seen])
    assert app.run_due().failed == 2
    for notes in seen.values():
        assert [what for what, _ in notes] == ["outer", "inner", "job", "outer saw the error"]
        assert len({thread for _, thread in notes}) == 1
