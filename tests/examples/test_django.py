import subprocess
import sys
from datetime import UTC, date, datetime
from urllib.parse import urlsplit

import pytest

from cronkit import App
from tests.support import wait_until


@pytest.fixture
def shop(example, postgresql_server, postgresql_url):
    """The example's project, with ten customers, and the store at the given URL."""

    def create(store_url):
        url = urlsplit(postgresql_url)
        address = {"PGHOST": url.hostname, "PGPORT": str(url.port), "PGDATABASE": url.path[1:]}
        login = {"PGUSER": url.username, "PGPASSWORD": url.password}
        fleet = example("django_billing", store_url, DJANGO_SETTINGS_MODULE="settings", **address, **login)
        assert fleet.spawn([sys.executable, "-m", "django", "migrate", "--run-syncdb"]).process.wait(60) == 0
        postgresql_server.execute(
            "INSERT INTO billing_customer SELECT n, n * 100, 0 FROM generate_series(1, 10) n", url=postgresql_url
        )
        return fleet

    return create


def wait_for_jobs(store, runners):
    wait_until(lambda: store.store.read([])[0].created and len(store.status().runners) == runners, 60)
    wait_until(lambda: store.status().jobs)


def test_billing_is_finished_by_another_replica_after_a_deploy(shop, postgresql_server, postgresql_url):
    def query(statement):
        return postgresql_server.execute(statement, url=postgresql_url)

    fleet, store, night = shop(postgresql_url), App(postgresql_url), datetime(2026, 1, 1, 2, tzinfo=UTC)
    replicas = [fleet.start("--grace", "0", target="billing.jobs") for _ in range(3)]
    wait_for_jobs(store, runners=3)
    with postgresql_server.connect(postgresql_url) as blocker, blocker.transaction():
        blocker.execute("SELECT 1 FROM billing_customer WHERE id = 5 FOR UPDATE")
        store.trigger("billing", scheduled_at=night)
        wait_until(lambda: query("SELECT count(*) FROM billing_charge") == [(4,)], 30)
        status = store.status()
        (holder,) = [runner for runner in status.runners if runner.id == status.jobs[0].running.runner]
        (deployed,) = [replica for replica in replicas if replica.process.pid == holder.pid]
        assert deployed.stop() == 0

    wait_until(lambda: len(store.history("billing")) == 2, 30)
    second, first = store.history("billing")
    assert (first.status, second.status) == ("interrupted", "ok")
    assert first.runner == holder.id != second.runner
    once_each = [(n * 100,) for n in range(1, 11)]
    assert query("SELECT owed_cents FROM billing_customer ORDER BY id") == once_each
    assert query("SELECT night, count(*) FROM billing_charge GROUP BY run_id, night") == [(date(2026, 1, 1), 10)]

    store.trigger("billing", scheduled_at=night)
    wait_until(lambda: len(store.history("billing")) == 3, 30)
    assert store.history("billing")[0].status == "ok"
    assert query("SELECT owed_cents FROM billing_customer ORDER BY id") == once_each


JOBS = """
    from django.db import transaction
    from billing.models import Customer

    @app.around
    def count_afterwards(ctx):
        yield
        if ctx.name == "plain":
            Customer.objects.count()  # This connection is closed too.

    @app.task("plain", backoff=[])
    def plain():
        with transaction.atomic():
            time.sleep(0.05)  # So that several threads are in use.
            return Customer.objects.count()

    @app.task("awaiting", backoff=[])
    async def awaiting():
        return len([customer async for customer in Customer.objects.aiterator(chunk_size=2)])
"""

EMBEDDING = """
import django
django.setup()
import jobs
from cronkit.contrib.django import manage_connections
manage_connections(jobs.app)
manage_connections(jobs.app)
jobs.app.run()
"""


def test_jobs_outlast_a_restart_of_their_database(shop, postgresql_server, postgresql_url, sqlite_url):
    fleet = shop(sqlite_url)
    fleet.write(JOBS)
    fleet.start("--namespace", "command")
    fleet.spawn([sys.executable, "-c", EMBEDDING], {"CRONKIT_NAMESPACE": "embedded"})
    others = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"

    def work(namespace):
        tasks = App(sqlite_url, namespace).tasks
        ids = tasks.add_many([{"name": name} for name in ["plain", "awaiting"] * 5])
        wait_until(lambda: all(tasks.get(one).status in ("ok", "failed") for one in ids), 60)
        assert [(task.error, task.result) for task in map(tasks.get, ids)] == [(None, 10)] * 10
        wait_until(lambda: not postgresql_server.execute(others, url=postgresql_url))

    work("command")
    work("embedded")
    postgresql_server.execute("CHECKPOINT")  # Shortens the recovery.
    postgresql_server.restart()
    work("command")
    work("embedded")


def test_an_embedded_apps_isolated_job_may_import_models(example, sqlite_url):
    fleet = example("django_billing", sqlite_url, DJANGO_SETTINGS_MODULE="settings")
    fleet.write("""
        import billing.models

        @cron("job", between("1h", "2h"), isolate=True)
        def job(): ...
    """)
    host = "import django; django.setup(); import jobs; assert jobs.app.run_due().ok == 1"
    assert fleet.spawn([sys.executable, "-c", host]).process.wait(60) == 0


def test_a_missing_django_is_named(example, sqlite_url):
    fleet = example("django_billing", sqlite_url, DJANGO_SETTINGS_MODULE="settings")
    hiding_django = "import sys; sys.modules['django'] = None; from cronkit.cli import main; sys.exit(main())"
    result = subprocess.run(
        [sys.executable, "-c", hiding_django, "check", "billing.jobs"],
        cwd=fleet.folder,
        env=fleet.env,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2
    assert "pip install django" in result.stderr
    assert "Traceback" not in result.stderr
