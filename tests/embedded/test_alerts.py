"""Failure hooks, the alert URL and heartbeats, as an embedded runner serves them."""

import logging
import threading
import time

import pytest

import cronkit
import cronkit.worker.hooks
from cronkit import UsageError, between
from tests.embedded.tools import wait_for_attempts
from tests.support import wait_until


def stored_alerts(app):
    return sum(tally.count for label, tally in app.store.tally("alerts:").items() if label != "alerts:posted")


def fails_at_first(times):
    runs = []

    def job(ctx):
        runs.append(ctx.run_id)
        if len(set(runs)) <= times:
            raise ValueError("<!channel> & co")

    return job


def test_hooks_get_the_traceback_the_count_of_runs_and_the_recovery(app):
    heard = []
    for event in ("retry", "failure", "recovery"):
        app.on(event)(heard.append)
    app.add_job("job", "@hourly", fails_at_first(2), backoff=[1])
    with cronkit.testing.simulate(app, "2027-03-01") as clock:
        clock.advance("4h")
    counts = [(event.event, event.consecutive_failures) for event in heard]
    assert counts == [("retry", 0), ("failure", 1), ("retry", 1), ("failure", 2), ("recovery", 2)]
    assert all("raise ValueError" in event.traceback for event in heard[:-1])


def test_a_hook_that_hangs_keeps_its_calls_stored_and_holds_up_no_other(app):
    release, slow, quick = threading.Event(), [], []
    app.on("failure")(lambda event: (release.wait(30), slow.append(event.task_id)))
    app.on("failure")(lambda event: quick.append(event.task_id))
    app.task("bad", backoff=[], concurrency=500)(lambda: 1 / 0)
    tasks = app.tasks.add_many([{"name": "bad"}] * 300)
    with app.running():
        wait_until(lambda: len(quick) == 300)
        assert stored_alerts(app) == 300
        release.set()
    assert (sorted(slow), sorted(quick), stored_alerts(app)) == (tasks, tasks, 0)


def test_more_failures_than_a_runner_holds_wait_in_the_store(app, monkeypatch):
    monkeypatch.setattr("cronkit.runner.state.stored_alerts._MOST_HELD", 10)
    heard = []
    app.on("failure")(lambda event: heard.append(event.task_id))
    app.task("bad", backoff=[])(lambda: 1 / 0)
    tasks = app.tasks.add_many([{"name": "bad"}] * 100)
    app.run_due()
    assert (sorted(heard), stored_alerts(app)) == (tasks, 0)


def test_with_capture_off_the_hook_gets_a_traceback_that_is_not_stored(app):
    stored, heard = [], []

    @app.on("failure")
    def look(event):
        heard.append(event.traceback)
        stored.extend(row.body for label in app.store.tally("alerts:") for row in app.store.scan(label).rows)

    app.task("bad", backoff=[], capture=False)(lambda: 1 / 0)
    app.tasks.add("bad")
    app.run_due()
    assert "Traceback" in heard[0] and len(stored) == 1 and b"Traceback" not in stored[0]


def test_the_alert_url_hears_of_a_failure_once_and_of_the_recovery(app, receiver, monkeypatch):
    monkeypatch.setenv("CRONKIT_ALERT_URL", f"http://user:p%40ss@{receiver.address}/hook?token=1")
    app.add_job("job", between("1ms", "2ms"), fails_at_first(20))
    with app.running():
        wait_until(lambda: len(receiver.posts) == 2)
    failure, recovery = receiver.posts
    assert (failure["event"], failure["name"], failure["error"]) == ("failure", "job", "ValueError: <!channel> & co")
    assert "&lt;!channel&gt; &amp; co" in failure["text"] and "cronkit trigger job --for" in failure["text"]
    assert (recovery["event"], recovery["consecutive_failures"]) == ("recovery", 20)
    assert (
        receiver.paths[0] == "/hook?token=1" and receiver.requests[0].headers["Authorization"] == "Basic dXNlcjpwQHNz"
    )


def test_an_alert_waits_in_the_store_for_a_receiver_that_is_down(app, receiver, monkeypatch, caplog):
    monkeypatch.setenv("CRONKIT_ALERT_URL", f"{receiver.url}/s3cret")
    receiver.status = 503
    app.task("bad", backoff=[])(lambda: 1 / 0)
    app.tasks.add("bad")
    app.run_due()
    assert (stored_alerts(app), receiver.posts) == (1, [])
    assert "it answered 503" in caplog.text and "s3cret" not in caplog.text
    receiver.status = 200
    app.run_due()
    assert (stored_alerts(app), [post["name"] for post in receiver.posts]) == (0, ["bad"])


def test_no_redirect_is_followed(app, receiver, monkeypatch, caplog):
    monkeypatch.setenv("CRONKIT_ALERT_URL", f"{receiver.url}/alerts")
    receiver.status, receiver.headers = 302, {"Location": f"{receiver.url}/elsewhere"}
    app.add_job("job", between("1h", "2h"), lambda: 1 / 0, heartbeat=f"{receiver.url}/beat")
    app.run_due()
    assert sorted(receiver.paths) == ["/alerts", "/beat/fail", "/beat/start"]
    assert "check the URL" in caplog.text and stored_alerts(app) == 0


def test_a_heartbeat_brackets_each_run(app, receiver):
    app.add_job("job", "@manual", fails_at_first(1), backoff=[0], heartbeat=f"{receiver.url}/ping/key?create=1")
    app.run_due()
    for _ in range(2):
        app.trigger("job")
        while app.run_due().next_due_at:
            pass
    paths = ["/ping/key/start", "/ping/key/fail", "/ping/key/start", "/ping/key"]
    assert receiver.paths == [f"{path}?create=1" for path in paths]
    assert "ping" not in repr((app.status(), app.check(), [row.body for row in app.store.scan("jobs").rows]))


def test_a_receiver_that_hangs_delays_no_job(app, receiver, monkeypatch):
    monkeypatch.setenv("CRONKIT_ALERT_URL", receiver.url)
    receiver.may_answer.clear()
    app.add_job("job", between("1ms", "2ms"), lambda: 1 / 0, heartbeat=receiver.url)
    with app.running():
        wait_for_attempts(app, "job", 30)
        wait_until(lambda: len(receiver.requests) == 2)
        receiver.may_answer.set()


def test_a_simulation_calls_no_url(app, receiver, monkeypatch):
    monkeypatch.setenv("CRONKIT_ALERT_URL", receiver.url)
    app.add_job("job", "@hourly", lambda: 1 / 0, heartbeat=receiver.url, warn_after="1m")
    with cronkit.testing.simulate(app, "2027-03-01") as clock:
        assert len(clock.advance("2h")) == 2
    assert receiver.requests == []


@pytest.mark.parametrize(
    "url", ["", "hc-ping.com/s3cret", "file:///s3cret", "https://host:s3cret/", "http://a/s3cret x", 5]
)
def test_a_bad_url_is_refused_and_not_repeated(app, url):
    with pytest.raises(UsageError, match=r"Job 'job'.*heartbeat.*https://") as raised:
        app.add_job("job", "@daily", lambda: None, heartbeat=url)
    assert "s3cret" not in str(raised.value)


def test_a_stuck_run_is_told_once_with_its_stack_and_goes_on(app, caplog):
    release, heard = threading.Event(), []
    app.on("stuck")(heard.append)

    def hang_here():
        release.wait(30)

    app.add_job("job", between("1h", "2h"), hang_here, warn_after="100ms", lease=1)
    with app.running():
        wait_until(lambda: heard and "in hang_here" in caplog.text)
        assert app.status().jobs[0].problems == ["stuck"]
        time.sleep(0.5)  # Two more renewals.
        release.set()
    assert [(event.name, event.duration >= 0.1) for event in heard] == [("job", True)]
    assert app.status().ok and app.history("job")[0].status == "ok"


def test_an_exception_is_one_error_in_the_hosts_log_and_is_stored_as_its_handlers_wrote_it(app, caplog):
    class Redacting(logging.Formatter):
        def format(self, record):
            return super().format(record).replace("4242", "****")

    @app.task("bad", backoff=[])
    def bad():
        raise ValueError(int("42" * 2))

    stored = []
    app.on("failure")(
        lambda: stored.extend(row.body for one in app.store.tally("alerts:") for row in app.store.scan(one).rows)
    )
    root, task = logging.getLogger(), app.tasks.add("bad")
    others, root.handlers = root.handlers, [caplog.handler]
    caplog.handler.setFormatter(Redacting())
    try:
        app.run_due()
    finally:
        root.handlers = others
    (record,) = [record for record in caplog.records if record.levelno >= logging.ERROR]
    assert (record.exc_info[0], record.job, record.attempt) == (ValueError, "bad", 1)
    text = app.logs(task=task)[0].text
    assert text.count("Traceback") == 1 and "ValueError: ****" in text and "4242" not in text
    assert len(stored) == 1 and b"Traceback" not in stored[0]


def test_a_recovery_does_not_overtake_its_failure(app):
    heard = []
    app.on("failure")(lambda: (time.sleep(1.3), heard.append("open")))
    app.on("recovery")(lambda: heard.append("close"))
    app.add_job("job", between("100ms", "101ms"), fails_at_first(1))
    with app.running():
        wait_until(lambda: len(heard) == 2)
    assert heard == ["open", "close"]


def test_a_task_that_adds_its_own_key_and_keeps_failing_fails_the_check(app):
    app.task("poll", backoff=[])(lambda ctx: (ctx.add_task(key="own", delay="1m"), 1 / 0))
    with cronkit.testing.simulate(app) as clock:
        app.tasks.add("poll", key="own")
        clock.advance("3m")
        assert [(one.failing, one.problems) for one in app.status().tasks] == [(1, ["failed"])]


def test_a_hook_that_never_returns_is_given_up_after_some_runners(app, monkeypatch, caplog):
    for constant in ("runner.lifecycle._LEAST_TIME_FOR_HOOKS", "worker.hooks._LAST_WAIT_SECONDS"):
        monkeypatch.setattr(f"cronkit.{constant}", 0)
    monkeypatch.setitem(cronkit.worker.hooks._WAIT_SECONDS, "failure", 0)
    monkeypatch.setattr("cronkit.runner.state.stored_alerts._MOST_HANDOVERS", 2)
    calls, release = [], threading.Event()
    app.on("failure")(lambda: (calls.append(1), release.wait(30)))
    app.task("bad", backoff=[])(lambda: 1 / 0)
    app.tasks.add("bad")
    for runners in range(1, 5):
        with app.running(grace=0):
            wait_until(lambda n=runners: len(calls) == n or ("is given up" in caplog.text and not stored_alerts(app)))
    release.set()
    assert (len(calls), stored_alerts(app)) == (3, 0)


def test_a_handlers_recovery_is_posted_when_its_last_failed_task_has_succeeded(receiver, monkeypatch):
    monkeypatch.setenv("CRONKIT_ALERT_URL", receiver.url)
    app = cronkit.App("memory://", "shop")
    app.task("mail", backoff=[])(lambda ctx: 1 / (ctx.attempt - 1))
    tasks = app.tasks.add_many([{"name": "mail"}] * 3)
    for task in tasks:
        app.run_due()
        assert [post["event"] for post in receiver.posts] == ["failure"]
        app.tasks.retry(task)
    app.run_due()
    failure, recovery = receiver.posts
    assert "CRONKIT_NAMESPACE=shop cronkit tasks retry" in failure["text"] and recovery["task_id"] == tasks[-1]
