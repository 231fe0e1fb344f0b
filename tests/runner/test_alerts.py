"""Being told of trouble under `cronkit run`."""

import gzip
import json

import pytest

from tests.support import wait_until


@pytest.mark.parametrize("integrations", ["", "LoggingIntegration(event_level=logging.ERROR)"])
def test_sentry_gets_one_event_with_the_exception_and_the_log_one_traceback(fleet, receiver, integrations):
    fleet.write(f"""
        import logging, sentry_sdk
        from sentry_sdk.integrations.logging import LoggingIntegration

        dsn = "http://key@{receiver.address}/1"
        sentry_sdk.init(dsn, auto_enabling_integrations=False, integrations=[{integrations}])
        logging.basicConfig()

        @cron("job", between("1h", "2h"))
        def job():
            raise KeyError("of the job")

        @app.task("task", backoff=[])
        async def task():
            raise OSError("of the task")
    """)
    fleet.app.tasks.add("task")
    result = fleet.cli("run", "jobs", "--once")
    bodies = [
        gzip.decompress(one.body) if one.headers.get("Content-Encoding") else one.body for one in receiver.requests
    ]
    items = [json.loads(line) for body in bodies for line in body.splitlines()]
    events = [item for item in items if "level" in item]
    raised = sorted((event["exception"]["values"][0]["type"], event["extra"]["job"]) for event in events)
    assert raised == [("KeyError", "job"), ("OSError", "task")]
    assert result.stderr.count("Traceback") == 2 and fleet.app.logs("job")[0].text.count("Traceback") == 1


def test_a_stuck_job_fails_the_check_and_is_posted_with_its_stack_on_record(fleet, receiver):
    fleet.write("""
        import ctypes

        app.on("stuck")(lambda event: mark("stuck", name=event.name))

        @cron("waits", between("1h", "2h"), warn_after=0.3)
        def waits():
            wait_for_file("release")

        @cron("holds-the-gil", between("1h", "2h"), warn_after=0.3)
        def holds_the_gil():
            ctypes.PyDLL(None).sleep(600)
    """)
    runner = fleet.start("--alert-url", receiver.url, "--log-format", "json")
    fleet.wait_for(2, "stuck")
    assert "in waits" in fleet.output("waits", "Stuck here")
    check = fleet.cli("status", "--check", "--json")
    assert check.returncode == 1 and "2 stuck" in check.stderr
    assert [job["stuck"] for job in json.loads(check.stdout)["jobs"]] == [True, True]
    wait_until(lambda: len(receiver.posts) == 2)
    assert all("is stuck" in post["text"] and "cronkit abort" in post["text"] for post in receiver.posts)
    assert runner.log.count('"event":"stuck"') == 2 and receiver.address not in runner.log
    fleet.touch("release")
    assert fleet.attempts("waits")[0].status == "ok"
