import re
import socket
import time
import urllib.request
from pathlib import Path

from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from cronkit.storage.rows import change, load
from tests.support import free_port, wait_until
from tests.support.fleet import Fleet

EXAMPLES = Path(__file__).parents[2] / "examples" / "monitoring"


def scrape(port):
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
        families = text_string_to_metric_families(reply.read().decode())
    return {(sample.name, *sample.labels.values()): sample.value for one in families for sample in one.samples}


def test_metrics_cover_outcomes_ticks_and_backlog_and_every_alert_rule(tmp_path, redis_server):
    port = free_port()
    with Fleet(tmp_path, redis_server.url) as fleet:
        fleet.write("""
            @cron('slow "one"', "* * * * * *")
            def slow(): time.sleep(1.2)

            @cron("bad", "* * * * * *")
            def bad(): raise ValueError

            app.add_job("hung", between("1h", "2h"), lambda: time.sleep(600), warn_after=0.1)

            @app.task("send")
            def send(): pass
        """)
        fleet.start("--metrics-port", str(port)).wait_for_log("started")
        added = [fleet.cli("tasks", "add", name).stdout for name in ("send", "nobody")]
        wanted = {
            ("cronkit_attempts_total", "send", "ok"),
            ("cronkit_attempts_total", "bad", "failed"),
            ("cronkit_failed_runs_total", "bad"),
            ("cronkit_skipped_ticks_total", 'slow "one"'),
            ("cronkit_last_success_timestamp_seconds", 'slow "one"'),
            ("cronkit_lateness_seconds_count",),
            ("cronkit_duration_seconds_count", 'slow "one"'),
            ("cronkit_pending_tasks", "nobody"),
            ("cronkit_oldest_due_task_seconds", "nobody"),
            ("cronkit_store_up",),
            ("cronkit_problem", "bad", "failed"),
            ("cronkit_problem", "hung", "stuck"),
            ("cronkit_stuck", "hung"),
        }
        wait_until(lambda: wanted <= {key for key, value in scrape(port).items() if value > 0}, 20)
        samples = scrape(port)
        assert samples["cronkit_duration_seconds_sum", 'slow "one"'] >= 1.2
        assert not any(label in output for key in samples for label in key if len(label) > 20 for output in added)
        in_status = {(job.name, problem) for job in fleet.app.status().jobs for problem in job.problems}
        assert {key[1:] for key in samples if key[0] == "cronkit_problem"} == in_status
        in_rules = set(re.findall(r"cronkit_\w+", (EXAMPLES / "alerts.yml").read_text()))
        assert in_rules <= {key[0] for key in samples}

        redis_server.kill()
        wait_until(lambda: scrape(port)["cronkit_store_up",] == 0)


def test_a_metrics_port_in_use_is_refused(tmp_path, sqlite_url):
    with Fleet(tmp_path, sqlite_url) as fleet, socket.create_server(("127.0.0.1", 0)) as taken:
        fleet.write('cron("a", "@daily")(lambda: None)')
        result = fleet.cli("run", "jobs", "--metrics-port", str(taken.getsockname()[1]))
    assert result.returncode == 2
    assert "Choose another --metrics-port" in result.stderr


def test_the_overdue_metric_agrees_with_status(tmp_path, sqlite_url):
    port = free_port()
    with Fleet(tmp_path, sqlite_url) as fleet:
        fleet.write("""
            app.add_job("blocker", "@manual", lambda: (mark("start"), time.sleep(60)))
            for name in ("paused", "triggered"):
                app.add_job(name, "@yearly", lambda: None)
        """)
        fleet.ready("--metrics-port", str(port), "--concurrency", "1")
        fleet.trigger("blocker")
        fleet.wait_for(1, "start")
        for name in ("paused", "triggered"):
            stored = load(fleet.app.store.read([f"job:{name}"])[1][0])
            late = replace(stored.record, next_tick=int(time.time() - 100) * 1000)
            assert not fleet.app.store.swap([change(stored.row.key, stored.row, late).write])[1]
        fleet.app.pause("paused")
        fleet.trigger("triggered")
        wait_until(lambda: scrape(port)["cronkit_overdue_seconds", "triggered"] >= 100)
        assert scrape(port)["cronkit_overdue_seconds", "paused"] == 0
        assert [job.name for job in fleet.app.status().jobs if job.overdue] == ["triggered"]
