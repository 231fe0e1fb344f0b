"""A real Sidekiq worker runs what real replicas push."""

from pathlib import Path

from cronkit.sources.ponos import load_file
from tests.support import require, wait_until

ACTIVE_JOBS = """
    [schedule]
    [schedule.tick]
    period = '* * * * * *'
    job = 'TickJob'

    [schedule.bare]
    period = '@every 1s'
    job = 'BareJob'
    queue = 'low'

    [schedule.keywords]
    period = '@every 1s'
    job = 'Reports::SalesJob'
    args = [7, 1.5, "é\\"\\n", [true], { a = 1 }, { since = 2025-01-31, filter = { region = "eu" } }]

    [schedule.options]
    period = '@every 1s'
    job = 'OptionsJob'
    args = { region = "eu" }
"""
PLAIN_JOBS = """
    [schedule.plain]
    period = '@every 1s'
    job = 'PlainJob'
    retry = 3
    args = [2, { region = "us" }]
"""


def test_a_worker_runs_each_tick_once_with_its_arguments(redis_server, fleet, write):
    jobs = Path(__file__).with_name("jobs.rb")
    environment = {"REDIS_URL": redis_server.url, "RAILS_ENV": "production", "LANG": "C.UTF-8"}
    worker = fleet.spawn([require("sidekiq"), "-r", jobs, "-q", "default", "-q", "low", "-c", "1"], environment)
    app = load_file(write(ACTIVE_JOBS, redis_server.url))
    write(PLAIN_JOBS, redis_server.url, "sidekiq", "plain.toml")
    runners = [fleet.start(target=name) for name in ("ponos.toml", "ponos.toml", "ponos.toml", "plain.toml")]

    bare, keywords, options, plain = (fleet.wait_for(1, what)[0] for what in ("bare", "keywords", "options", "plain"))
    assert (bare.locale, bare.queue) == ("en", "low")
    assert keywords.positional == [7, 1.5, 'é"\n', [True], {"a": 1}]
    assert (keywords.since, keywords.filter, keywords.pages) == ("2025-01-31", {"region": "eu"}, 1)
    assert options.region == "eu"
    assert (plain.number, plain.region) == (2, "us")
    assert sorted(redis_server.call("SMEMBERS", "queues")) == ["default", "low"]

    wait_until(lambda: len(app.status().runners) == len(runners), 30)
    fleet.wait_for(len(fleet.marks("tick")) + 3, "tick")
    assert [runner.stop() for runner in runners] == [0] * len(runners)
    redis_server.call("LPUSH", "queue:default", '{"class": "PlainJob", "args": [0, {}], "jid": "last"}')
    fleet.wait_for(1, "plain", number=0)

    ticks = [entry.scheduled_at for entry in app.history("tick") if entry.status == "ok"]
    ids = [mark.id for mark in fleet.marks("tick")]
    assert len(ids) == len(set(ids)) == len(ticks) == len(set(ticks))
    assert "WARN" not in worker.log
    assert not (fleet.folder / ".cronkit").exists()
