import re
import subprocess
import sys
import types
from pathlib import Path
from textwrap import dedent

import pytest

from cronkit import App, UsageError

ROOT = Path(__file__).parents[2]


def load(app, source):
    module = {"app": app, "cron": app.cron, "__name__": "jobs"}
    exec(compile(dedent(source), "jobs.py", "exec"), module)
    return module


def test_a_decorated_function_stays_as_it_is(app):
    module = load(app, "@cron('billing', '0 2 * * *')\ndef billing(): return 42")
    assert module["billing"]() == 42
    assert app.registry.jobs["billing"].fn is module["billing"]
    assert not App().registry.jobs


def test_loops_at_the_top_level_and_names_that_differ_in_case(app):
    load(
        app,
        """
        for name in ("eu", "EU"):
            @cron(name, "@daily")
            def report(name=name): return name
        [cron(name, "@daily")(lambda: "us") for name in ["é" * 128]]
        """,
    )
    assert [job.fn() for job in app.registry.jobs.values()] == ["eu", "EU", "us"]


@pytest.mark.parametrize("second", ["cron('a', '@hourly')", "app.task('a')"])
def test_a_repeated_name_names_both_places(app, second):
    with pytest.raises(UsageError, match=r"'a' is declared twice: at jobs.py:1 and at jobs.py:3"):
        load(app, f"@cron('a', '@daily')\ndef one(): ...\n@{second}\ndef two(): ...")


@pytest.mark.parametrize("name", ["", " ", "a" * 129, "a\nb", None, 7])
def test_bad_names(app, name):
    with pytest.raises(UsageError, match="1 to 128 printable"):
        app.add_job(name, "@daily", lambda: None)


def test_cron_inside_a_function_points_to_add_job(app):
    with pytest.raises(UsageError, match=r"Job 'billing'.*app\.add_job"):
        app.cron("billing", "@daily")


@pytest.mark.parametrize("decorator", ["cron", "cron('0 2 * * *')", "app.task"])
def test_a_decorator_without_its_arguments_shows_them(app, decorator):
    with pytest.raises(UsageError, match=r"jobs\.py:1 needs a name"):
        load(app, f"@{decorator}\ndef job(): ...")


def test_with_args_names_the_arguments(app):
    @app.task("remind")
    def remind(ctx, user, text): ...

    assert remind.with_args("U1", text="hi") == ("remind", {"user": "U1", "text": "hi"})
    with pytest.raises(UsageError, match="Give each once"):
        remind.with_args("U1", user="U2")


def test_a_hook_takes_the_event_or_nothing(app):
    app.on("failure")(lambda: "nothing")
    app.on("failure")(lambda event: event)
    assert [hook("event") for hook in app.registry.hooks["failure"]] == ["nothing", "event"]
    with pytest.raises(UsageError, match=r"must take \(event\) or nothing"):
        app.on("failure")(lambda one, two: None)
    with pytest.raises(UsageError, match="Did you mean 'failure'"):
        app.on("failed")


def test_the_documented_examples_declare(app, monkeypatch):
    monkeypatch.setattr("cronkit.cron", app.cron)
    monkeypatch.setattr("cronkit.app", app)
    load(app, "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/jobs.md").read_text(), re.DOTALL)))
    assert "billing" in app.registry.jobs


def test_importing_and_declaring_open_nothing_and_start_no_thread(tmp_path):
    script = f"""
        import sys, threading
        sys.path.insert(0, {str(ROOT)!r})
        seen = []
        watched = ("socket.", "sqlite3.", "_thread.start", "subprocess.")
        sys.addaudithook(lambda event, _: event.startswith(watched) and seen.append(event))
        import cronkit
        cronkit.App("sqlite:///jobs.db").cron("a", "@daily")(lambda: None)
        cronkit.cron("a", "0 2 * * *", backoff=[1])(lambda: None)
        print(seen, threading.active_count(), sorted({{"redis", "sqlalchemy"}} & sys.modules.keys()))
    """
    done = subprocess.run([sys.executable, "-c", dedent(script)], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "[] 1 []\n", done.stderr
    assert not list(tmp_path.iterdir())


DECORATED = """
import contextlib, functools
from cronkit import App

app = App()

def plain(fn):
    return lambda: fn()

@contextlib.contextmanager
def atomic():
    yield

@atomic()
@functools.cache
@app.cron("above", "@daily")
def above(): ...

@plain
@app.task("handler")
def handler(): ...

@app.cron("twice", "@hourly")
@app.cron("below", "@daily")
@atomic()
def below(): ...

for name in "ab":
    @app.cron(name, "@daily")
    def redefined(): ...

app.add_job("unwrapped", "@daily", below.__wrapped__)
"""


def test_a_decorator_above_ours_is_pointed_out(monkeypatch):
    monkeypatch.setitem(sys.modules, "decorated", module := types.ModuleType("decorated"))
    exec(DECORATED, vars(module))
    above, handler = module.app.check().warnings
    assert above.startswith("'above'") and "Put @cron on top" in above
    assert handler.startswith("'handler'") and "Put @app.task on top" in handler
