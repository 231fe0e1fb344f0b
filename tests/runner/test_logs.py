import json
import re

import pytest

from tests.support import wait_until
from tests.support.fleet import CRONKIT


@pytest.mark.parametrize("options", [[], ["--memory=1MB"]], ids=["own", "shared"])
def test_output_is_kept_for_the_attempt_that_wrote_it(fleet, options):
    fleet.write("""
        import logging, sys, threading
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(1)

        def in_thread(ctx):
            for _ in range(10):
                print(ctx.name)
                pool.submit(logging.getLogger("library").warning, "%s", ctx.name).result()
                time.sleep(0.02)
            threading.Thread(target=print, args=[ctx.name]).start()

        async def on_loop(ctx):
            for _ in range(10):
                print(ctx.name, file=sys.stderr)
                await asyncio.to_thread(ctx.log.info, ctx.name)
                await asyncio.sleep(0.02)
            await asyncio.create_task(asyncio.to_thread(print, ctx.name))

        for name, fn in {"job1": in_thread, "job2": in_thread, "job3": on_loop, "job4": on_loop}.items():
            app.add_job(name, "@manual", fn)
        app.add_job("silent", "@manual", lambda: None)
        app.add_job("chatty", "@manual", lambda: [print("line", number) for number in range(20_000)])

        @cron("escapes", "@manual")
        def escapes(ctx):
            ctx.log.info("\\x1b[2Jlogged")
            raise ValueError("\\x1b[2Jraised")
    """)
    runner = fleet.ready(*options)
    names = ["job1", "job2", "job3", "job4"]
    fleet.trigger(*names, "silent", "escapes")
    for name in names:
        fleet.attempts(name)
        (log,) = wait_until(lambda name=name: [one for one in fleet.app.logs(name) if one.text.count("\n") >= 21])
        assert re.findall(r"job\d$", log.text, re.MULTILINE) == [name] * 21
        assert runner.log.count(name) >= 21
    assert runner.log.count("INFO    job3: job3\n") == 10
    fleet.attempts("silent")
    assert fleet.app.logs("silent") == []

    fleet.output("escapes", "raised")
    shown = fleet.cli("logs", "escapes").stdout
    assert r"\x1b[2Jlogged" in shown and r"ValueError: \x1b[2Jraised" in shown and "Traceback" in shown
    assert "\x1b" not in shown + runner.log

    fleet.app.trigger("chatty", wait=True)
    (log,) = wait_until(lambda: [one for one in fleet.app.logs("chatty") if one.text.endswith("line 19999\n")])
    assert log.text.startswith("line 0\n") and "characters left out" in log.text and len(log.text) < 40_000
    assert "line 10000\n" in runner.log


def test_a_running_job_can_be_watched(fleet):
    fleet.write("""
        @cron("job", "@manual")
        def job(ctx):
            for step in ("first", "second"):
                print(step, "step")
                print("still the", step)
                ctx.progress(len(step), 10)
                while not os.path.exists(step):
                    time.sleep(0.02)
    """)
    assert fleet.cli("health").returncode == 1
    runner = fleet.ready()
    fleet.trigger("job")
    follower = fleet.spawn([CRONKIT, "logs", "job", "--follow"])
    follower.wait_for_log("still the first")
    assert fleet.app.logs("job")[0].running
    (fleet.folder / "first").touch()
    follower.wait_for_log("still the second")
    assert follower.log.count("first step") == 1
    wait_until(lambda: (progress := fleet.app.status("job").jobs[0].running.progress) and progress.done == 6)
    assert fleet.json("status")["jobs"][0]["running"]["progress"] == {"done": 6, "total": 10}
    assert fleet.cli("health").returncode == 0
    assert fleet.cli("health", "--namespace", "other").returncode == 1
    runner.kill()
    assert fleet.cli("health").returncode == 1


def test_every_line_of_a_json_log_is_json(fleet):
    fleet.write("""
        import logging, warnings

        @app.task("work", backoff=[])
        def work(ctx):
            logging.warning("from the root")
            warnings.warn("from warnings")
            ctx.log.info("two\\nlines")
            raise ValueError("no")

        app.on("failure")(lambda: 1 / 0)
    """)
    fleet.app.tasks.add("work")
    result = fleet.cli("run", "jobs", "--once", "--log-format", "json")
    lines = [json.loads(line) for line in result.stderr.splitlines()]
    assert all(line.keys() >= {"time", "level", "message"} for line in lines)
    (logged,) = [line for line in lines if line["message"] == "two\nlines"]
    assert (logged["job"], logged["attempt"], logged["level"]) == ("work", 1, "info")
    (failure,) = [line for line in lines if line.get("event") == "failure"]
    assert failure["error"] == "ValueError: no" and "Traceback" in failure["traceback"]
    assert all(words in result.stderr for words in ("from the root", "from warnings", "ZeroDivisionError"))


def test_each_attempt_has_a_span(fleet):
    fleet.write("""
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter

        class Marks(SpanExporter):
            def export(self, spans):
                for span in spans:
                    mark(span.name, ok=span.status.is_ok, attempt=span.attributes.get("cronkit.attempt"),
                         id=span.context.span_id, parent=span.parent and span.parent.span_id)

        trace.set_tracer_provider(provider := TracerProvider())
        provider.add_span_processor(BatchSpanProcessor(Marks()))

        @app.task("good", isolate=True)
        async def good():
            trace.get_tracer("mine").start_span("inner").end()

        app.task("bad", backoff=[])(lambda: 1 / 0)
    """)
    fleet.app.tasks.add_many([{"name": "good"}, {"name": "bad"}])
    assert fleet.cli("run", "jobs", "--once").returncode == 1
    (good,), (bad,), (inner,) = map(fleet.marks, ("good", "bad", "inner"))
    assert (good.ok, good.attempt, good.parent, bad.ok, inner.parent) == (True, 1, None, False, good.id)
