"""Whatever goes wrong, a tick adds one job."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from cronkit import NoRetry, NoStore, StoreUnavailable
from cronkit.sources.ponos import load_file
from cronkit.sources.ponos.queues import REMEMBERED_TICKS, Queues
from tests.support import wait_until
from tests.support.proxy import Proxy
from tests.support.redis import RedisSentinel

ENTRY = "[schedule.report]\nperiod = '@manual'\njob = 'ReportJob'"
TICK = datetime(2025, 1, 1, tzinfo=UTC)


def push(queues, seconds=0, name="report", namespace="default"):
    ctx = SimpleNamespace(name=name, scheduled_at=TICK + timedelta(seconds=seconds))
    return queues.push_once(namespace, ctx, {"queue": "default"})


def queued(server):
    return [json.loads(job) for job in server.call("LRANGE", "queue:default", 0, -1)]


def wait_for_job(app):
    def declared():
        with suppress(NoStore):
            return app.status().jobs

    wait_until(declared, 30)


def test_faults_and_reruns_add_no_second_job(fleet, write, redis_server, sqlite_url):
    with Proxy(redis_server.port) as proxy:
        app = load_file(write(ENTRY, proxy.url))
        app.configure(sqlite_url)
        runner = fleet.start("--url", sqlite_url, target="ponos.toml")
        wait_for_job(app)

        for number, applied in enumerate([True, False]):
            proxy.drop_at(1, applied=applied)
            app.trigger("report", scheduled_at=TICK + timedelta(days=number), wait=True)
            assert [entry.status for entry in app.history("report")[:2]] == ["ok", "failed"]
            assert len(queued(redis_server)) == number + 1

        app.trigger("report", scheduled_at=TICK, wait=True)
        assert len(queued(redis_server)) == 2
        wait_until(lambda: runner.log.count("had already been pushed") == 2)

    first, second = queued(redis_server)
    assert first["jid"] != second["jid"]
    assert re.fullmatch("[0-9a-f]{24}", first["jid"])
    assert type(first["enqueued_at"]) is float
    assert sorted(redis_server.call("KEYS", "*")) == ["cronkit:{default}:pushed:report", "queue:default", "queues"]


def test_a_runner_killed_after_its_push(fleet, write, redis_server):
    app = load_file(write(ENTRY, redis_server.url))
    fleet.write("""
        import pathlib
        from cronkit.sources.ponos import load_file

        app = load_file(pathlib.Path("ponos.toml"))

        @app.around
        def never_report():
            yield
            mark("pushed")
            time.sleep(600)
    """)
    runner = fleet.start()
    wait_for_job(app)
    app.trigger("report")
    fleet.wait_for(1, "pushed")
    runner.kill()

    fleet.start(target="ponos.toml").wait_for_log("had already been pushed", 40)
    wait_until(lambda: [entry.status for entry in app.history("report")] == ["ok", "lost"])
    assert len(queued(redis_server)) == 1


def test_what_is_remembered_is_bounded(redis_server):
    queues = Queues(redis_server.url)
    total = REMEMBERED_TICKS + 10
    assert all(push(queues, 2 * number) for number in range(total))
    [key] = redis_server.call("KEYS", "cronkit:*")
    assert redis_server.call("ZCARD", key) == REMEMBERED_TICKS
    assert redis_server.call("MEMORY", "USAGE", key, "SAMPLES", 0) < 150_000
    assert redis_server.call("TTL", key) > 366 * 86_400

    assert not push(queues, 20)
    with pytest.raises(NoRetry, match="without --for"):
        push(queues, 18)
    assert redis_server.call("LLEN", "queue:default") == total
    assert push(queues, 21), "a backfill among the remembered ticks"
    assert push(queues, 20, name="other")
    assert push(queues, 20, namespace="other")


@pytest.mark.parametrize("denied", ["zadd", "sadd", "lpush", "zremrangebyrank", "expire"])
def test_a_script_that_stops_halfway(redis_server, denied):
    commands = ["eval", "select", "zscore", "zcount", "zadd", "zremrangebyrank", "expire", "sadd", "lpush"]
    rights = ["~cronkit:*", "~queues", "~queue:*", *(f"+{name}" for name in commands), f"-{denied}"]
    redis_server.call("ACL", "SETUSER", "pusher", "on", ">hunter2", *rights)
    queues = Queues(f"redis://pusher:hunter2@127.0.0.1:{redis_server.port}")
    with pytest.raises(StoreUnavailable) as refusal:
        push(queues)
    assert "hunter2" not in str(refusal.value)

    redis_server.call("ACL", "SETUSER", "pusher", f"+{denied}")
    push(queues)
    assert len(queued(redis_server)) == 1


def test_a_full_server_takes_the_job_later(redis_server):
    queues = Queues(redis_server.url)
    redis_server.call("CONFIG", "SET", "maxmemory", 1)
    with pytest.raises(StoreUnavailable, match="full"):
        push(queues)
    redis_server.call("CONFIG", "SET", "maxmemory", 0)
    assert push(queues)
    assert len(queued(redis_server)) == 1


def test_sentinel(tmp_path):
    with RedisSentinel(tmp_path) as sentinel:
        assert push(Queues(sentinel.url))
        assert len(queued(sentinel.primary)) == 1
