import re
from contextlib import closing
from html import unescape

import pytest

from cronkit import App, UsageError
from cronkit.dashboard import create_dashboard
from cronkit.durations import HOUR, MINUTE
from cronkit.policy import events
from cronkit.policy.runners import Conflict
from tests.client.world import RUNNER, World


def text_of(response):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def following(response):
    found = re.search(r'rel="next" href="([^"]*)"', response.text)
    return found and unescape(found[1])


def test_the_survey_agrees_with_status_on_every_store(store_url):
    app = App(store_url)
    with closing(app.store):
        world = World(app)
        world.declare("fine", "broken", "busy", "again", "resting", "orphan", "garbled")
        world.declare("late", "late-paused", "late-dropped", schedule="* * * * *", ago=HOUR)
        world.runner(["fine", "broken", "busy", "again", "resting", "late", "late-paused"])
        world.run("fine")
        world.run("broken")
        world.run("broken", "failed", error="boom")
        world.run("again", "failed", backoff=(HOUR,))
        app.trigger("busy")
        world.start("busy")
        app.pause("resting")
        app.pause("late-paused")
        world.send("late-dropped", events.Drop())
        world.damage("garbled")
        world.declare("hung", "abandoned")
        world.runner(["hung", "abandoned"], id="other", conflicts=(Conflict("shop", "v1", ("fine",), True),))
        world.hang("hung")
        app.trigger("abandoned")
        world.send("abandoned", events.Wake("dead"))
        jobs, survey = app.status().jobs, app.survey()
        assert survey.total == 12
        for condition, count in survey.counts.items():
            wanted = [job.name for job in jobs if job.state == condition or condition in job.problems]
            found = app.survey(only=condition)
            assert wanted
            assert [job.name for job in found.jobs] == wanted
            assert count == len(wanted) + len(found.damaged)
        assert [one.name for one in app.survey(only="failed").damaged] == ["garbled"]
        assert [one.status for one in survey.recent["broken"]] == ["failed", "ok"]
        assert [job.name for job in app.survey("LATE-", limit=1, page=9).jobs] == ["late-paused"]
        for bad in ({"only": "faild"}, {"limit": 0}, {"page": 0}, {"search": None}):
            with pytest.raises(UsageError, match=next(iter(bad))):
                app.survey(**bad)


def test_the_failing_job_is_one_click_away_among_thousands(client, world):
    names = [f"tenant-{number:04}" for number in range(2000)]
    world.declare(*names)
    world.runner(names)
    world.run("tenant-1777", "failed", error="ValueError: no card")
    first = client.get("/")
    assert "All 2,000 Failed 1 Overdue 0" in text_of(first)
    assert "tenant-0049" in first.text and "tenant-0050" not in first.text
    assert "tenant-0050" in client.get(following(first)).text
    assert 'href="./?only=failed"' in first.text
    failed = text_of(client.get("/?only=failed"))
    assert re.findall(r"tenant-\d+", failed) == ["tenant-1777"] and "ValueError: no card" in failed
    assert "Page 2 of 2 · 100 jobs" in text_of(client.get(following(client.get("/?search=ANT-12"))))
    assert "No job matches" in client.get("/?search=nobody").text


def test_a_job_page_explains_what_ran_and_what_did_not(client, app, world):
    world.declare("sync", schedule="@every 1m", tz="Asia/Tokyo", ago=10 * MINUTE)
    world.runner(["sync"])
    world.attempt("sync", "failed", error="OSError: full\nsecond line")
    page = client.get("/job?name=sync")
    text = text_of(page)
    missed = next(entry for entry in app.history("sync") if entry.status == "missed")
    assert f"missed {missed.error} {missed.count}" in text
    assert all(part in text for part in ("every minute", "JST", "second line", "Timeline", "Duration", RUNNER))
    assert page.text.count('<rect class="failed"') == 2 and page.text.count('<rect class="missed"') == 1

    app.pause("sync")  # So that the rerun is what starts next.
    client.post(unescape(re.search(r'action="(run\?[^"]*tick=[^"]*)"', page.text)[1]))
    world.attempt("sync")
    rerun, failure = [entry for entry in app.history("sync") if entry.attempt]
    assert rerun.scheduled_at == failure.scheduled_at
    assert "Rerun" not in client.get("/job?name=sync").text


def test_tasks_are_filtered_and_paged(client, app, world):
    world.runner(handlers=["mail"])
    ids = app.tasks.add_many({"name": "mail", "delay": "1h", "tags": {"team": f"t{n % 2}"}} for n in range(120))
    stray = app.tasks.add("fax", args={"to": "Oslo"})
    failed = app.tasks.add("mail")
    world.attempt(failed, "failed", error="no address")

    def listed(address):
        found = []
        while address:
            page = client.get(address)
            found += re.findall(r'<tr id="task:(\w+)"', page.text)
            address = following(page)
        return sorted(found)

    assert listed("/tasks") == sorted([*ids, stray, failed])
    assert listed("/tasks?tag=team=t1&status=pending&name=mail") == sorted(ids[1::2])
    assert listed("/tasks?status=failed") == [failed]
    assert "fax : waiting: no live runner" in text_of(client.get("/tasks"))
    assert '"to": "Oslo"' in text_of(client.get("/task", params={"id": stray}))
    assert "no address" in client.get("/task", params={"id": failed}).text
    assert RUNNER in client.get("/runners").text


def test_bad_requests_are_explained(client, world):
    world.declare("billing", "garbled")
    world.damage("garbled")
    assert "cannot be read" in client.get("/").text
    for address, status, words in [
        ("/job?name=biling", 404, "billing"),
        ("/job", 400, "printable"),
        ("/job?name=garbled", 409, "cannot be read"),
        ("/?page=x", 400, "whole number"),
        ("/?page=0", 400, "whole number"),
        ("/?only=odd", 400, "overdue"),
        ("/tasks?status=odd", 400, "pending"),
        ("/tasks?tag=odd", 400, "NAME=VALUE"),
        ("/tasks?cursor=odd", 400, "cursor"),
        ("/task?id=odd", 404, "no task"),
        ("/no/such/page?page=1", 404, "no such page"),
        ("/pause?name=billing", 405, "Not Allowed"),
    ]:
        response = client.get(address)
        assert (response.status_code, words in text_of(response)) == (status, True), address
    assert 'href="../../static/base.css"' in client.get("/no/such/page").text
    assert client.post("/run?name=billing&tick=soon").status_code == 400
    assert client.post("/cancel").status_code == 400


def test_an_empty_store_is_explained_and_not_created(client_of, tmp_path):
    response = client_of(create_dashboard(App(f"sqlite:///{tmp_path}/none.db"), auth="loopback")).get("/")
    assert response.status_code == 503 and "Nothing is stored here yet" in response.text
    assert not list(tmp_path.iterdir())
