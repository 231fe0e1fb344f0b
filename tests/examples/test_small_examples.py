import ast
import json
import re
import runpy
import sys
import time
from itertools import pairwise
from urllib.parse import urlencode

from slack_sdk.signature import SignatureVerifier

import cronkit
from cronkit import App
from cronkit.definitions.context import derive_run_id
from cronkit.storage.layout import JOB
from tests.examples.web import ask
from tests.support import free_port, wait_until


def test_simulated_month(example, sqlite_url):
    run = example("simulated_month", sqlite_url).spawn([sys.executable, "-m", "pytest"])
    assert run.process.wait(60) == 0
    assert "1 passed" in run.log


def test_celery_handoff(example, redis_server):
    fleet = example("celery_handoff", redis_server.url, CELERY_BROKER_URL=redis_server.url.removesuffix("/0") + "/1")
    quick_start = ["--pool", "solo", "--without-mingle", "--without-gossip"]
    worker = fleet.spawn([sys.executable, "-m", "celery", "-A", "tasks", "worker", *quick_start])
    replicas = [fleet.start(target="tasks") for _ in range(2)]

    def built():
        return sorted(re.findall(r"built the report for (\S+) as (\S+)", worker.log))

    wait_until(lambda: len(built()) >= 2, 60)
    assert [replica.stop() for replica in replicas] == [0, 0]
    ticks = sorted(entry.scheduled_at for entry in App(redis_server.url).history("report") if entry.status == "ok")
    wait_until(lambda: len(built()) >= len(ticks))
    assert built() == [
        (tick.isoformat(), derive_run_id("default", JOB + "report", int(tick.timestamp()) * 1000)) for tick in ticks
    ]


def test_slack_reminders(example, mock_site, sqlite_url):
    posts, refusals = [], [500]

    def slack(path, headers, body):
        assert (path, headers["Authorization"]) == ("/chat.postMessage", "Bearer xoxb-test")
        if refusals:
            return refusals.pop(), b'{"ok": false}'
        message = json.loads(body)
        posts.append((message["channel"], message["text"]))
        return 200, b'{"ok": true}'

    def command(user, text, secret="secret"):
        body, now = urlencode({"user_id": user, "text": text}), str(int(time.time()))
        headers = {
            "Content-Type": "application/x-www-form-urlencoded",
            "X-Slack-Request-Timestamp": now,
            "X-Slack-Signature": SignatureVerifier(secret).generate_signature(timestamp=now, body=body),
        }
        status, reply = ask(port, "/slack/remind", body, headers)
        return json.loads(reply)["text"] if status == 200 else status

    settings = {"SLACK_BOT_TOKEN": "xoxb-test", "SLACK_SIGNING_SECRET": "secret", "SLACK_API_URL": mock_site(slack)}
    fleet, port, tasks = example("slack_reminders", sqlite_url, **settings), free_port(), App(sqlite_url).tasks
    fleet.spawn([sys.executable, "-m", "flask", "--app", "bot:site", "run", "--port", str(port)])
    fleet.start(target="bot")
    wait_until(lambda: ask(port), 60)

    assert command("U1", "in 1s forged", secret="wrong") == 401
    assert "/remind stop" in command("U1", "soon")
    assert "'never'" in command("U1", "in never stretch")
    assert tasks.count() == 0
    for user, text in [
        ("U1", "in 100ms ask <!channel>"),
        ("U1", 'every "* * * * * *" blink'),
        ("U1", "in 1h later"),
        ("U2", "in 1h not mine to stop"),
    ]:
        assert command(user, text) == "I will remind you."
    wait_until(lambda: tasks.count(status="ok") == 1 and posts.count(("U1", "Reminder: blink")) >= 2, 60)
    assert command("U1", "stop") == "Stopped 2 of your reminders."
    wait_until(lambda: tasks.count(status="cancelled", tags={"user": "U1"}) == 2)
    assert [task.args["user"] for task in tasks.list(status=["pending", "running"])] == ["U2"]
    assert [post for post in posts if "blink" not in post[1]] == [("U1", "Reminder: ask &lt;!channel&gt;")]


def test_polite_poller(request, mock_site, monkeypatch, tmp_path):
    items, polls, downloads = ["a", "broken", "../b"], [], []

    def site(path, *_):
        if path == "/items":
            polls.append(time.time())
            return 200, json.dumps(items).encode()
        downloads.append((time.time(), path.removeprefix("/items/")))
        return (500, b"") if "broken" in path else (200, path.encode())

    monkeypatch.setenv("SITE", mock_site(site))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.chdir(tmp_path)
    app = runpy.run_path(str(request.config.rootpath / "examples/polite_poller/poller.py"))["app"]
    with cronkit.testing.simulate(app) as clock:
        clock.advance("20s")
        assert [item for _, item in downloads] == ["a", "broken", "..%2Fb"]
        items += range(40)  # More than the time between two polls allows.
        clock.advance("10m")

    assert [item for _, item in downloads if item != "broken"] == ["a", "..%2Fb", *map(str, range(40))]
    assert len(list(tmp_path.glob("downloads/*"))) == 42
    assert all(later - earlier >= 3 for (earlier, _), (later, _) in pairwise(downloads))
    pauses = [later - earlier for earlier, later in pairwise(polls)]
    assert 30 <= min(pauses) < max(pauses) <= 90


def test_serverless_calls_that_overlap(example, store_url):
    fleet = example("serverless", store_url)
    sign_up = "import handler\nfor n in range(50): handler.sign_up({'email': f'{n}@example.com'}, None)"
    assert fleet.spawn([sys.executable, "-c", sign_up]).process.wait(60) == 0
    calls = [fleet.spawn([sys.executable, "-c", "import handler; print(handler.tick({}, None))"]) for _ in range(3)]
    assert [call.process.wait(60) for call in calls] == [0, 0, 0]

    log, store = "".join(call.log for call in calls), App(store_url)
    assert sorted(map(int, re.findall(r"Welcoming (\d+)@", log))) == list(range(50))
    replies = [ast.literal_eval(call.log.splitlines()[-1]) for call in calls]
    assert sum(reply["ran"] for reply in replies) == 50 + log.count("Sending the digest")
    assert all(reply["next_due_at"] and not reply["failed"] for reply in replies)
    assert store.last_sync().ran in [reply["ran"] for reply in replies]
    assert store.status().runners == []
