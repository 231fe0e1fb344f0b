"""Users' stores hold what is in these dumps, so the dumps are never made again: a new format gets a new folder."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from cronkit import App

DUMPS = Path(__file__).with_name("format_1")


@pytest.fixture
def app(store_url, request):
    if store_url.startswith("sqlite"):
        with closing(sqlite3.connect(store_url.removeprefix("sqlite:///"))) as database:
            database.executescript((DUMPS / "sqlite.sql").read_text())
    else:
        for line in (DUMPS / "redis.jsonl").read_text().splitlines():
            request.getfixturevalue("redis_server").call(*(word.encode("latin-1") for word in json.loads(line)))
    app = App(store_url)
    with closing(app.store):
        yield app


def test_all_of_it_is_read(app):
    status = app.status()
    (job,) = status.jobs
    assert (job.name, job.schedule, job.tz, status.damaged) == ("billing", "0 2 * * *", "Europe/Paris", [])
    assert job.last_run.scheduled_at == datetime(2020, 1, 2, tzinfo=UTC)
    history = [(one.scheduled_at.day, one.status, one.error, one.manual) for one in app.history("billing")]
    assert history == [(2, "ok", None, True), (1, "failed", "Card declined", True)]
    assert [log.text for log in app.logs("billing")] == ["Charged Zoë\n"]
    assert app.last_sync().ok == 2

    keyed, finished = app.tasks.list()
    assert keyed == app.tasks.get("remind", "U1") == next(app.tasks.list(tags={"user": "U1"}))
    assert (keyed.status, keyed.args, keyed.next_run_at) == (
        "pending",
        {"user": "U1"},
        datetime(2090, 1, 1, tzinfo=UTC),
    )
    assert (finished.status, finished.result, len(finished.attempts)) == ("ok", {"sent": "U2"}, 1)
    assert [app.tasks.count(status=status) for status in ("pending", "ok")] == [1, 1]


def test_work_goes_on_from_it(app):
    fences = []
    app.add_job("billing", "0 2 * * *", lambda ctx: fences.append(ctx.fence), tz="Europe/Paris")
    app.task("remind")(lambda user: user)
    history, keyed = app.history("billing"), app.tasks.get("remind", "U1")
    assert app.tasks.add("remind", args={"user": "U3"}, key="U1") == keyed.id
    app.trigger("billing")
    app.run_due()
    assert app.tasks.get(keyed.id).result == "U3"
    assert min(fences) > history[0].fence
    assert app.history("billing")[-2:] == history
