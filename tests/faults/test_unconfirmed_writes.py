"""A deposed primary applies writes that it cannot confirm. Runners that read them must not make them count."""

import os
import signal
import time
from contextlib import closing

import pytest

from cronkit.policy.events import Finish, Trigger, Wake
from cronkit.storage.access import apply
from cronkit.stores import open_store
from tests.faults.rig import DATA_LOST, Rig
from tests.support import wait_until
from tests.support.proxy import Proxy
from tests.support.redis import HOST, RedisServer, wait_for_replicas


@pytest.fixture
def servers(tmp_path):
    with (
        RedisServer(tmp_path / "old") as old,
        RedisServer(tmp_path / "new", "--replicaof", HOST, old.port) as new,
    ):
        wait_for_replicas(old, 1)
        yield old, new


def move(proxy, server):
    proxy.cut()
    proxy.target_port = server.port
    proxy.heal()


def wait_for_heartbeat(fleet, runner):
    """For the next 4 s it has nothing to write, and so does not find out that its primary is deposed."""

    def seen():
        return next(one.seen_at for one in fleet.app.status().runners if one.pid == runner.process.pid)

    before = seen()
    wait_until(lambda: seen() != before)


def test_a_failure_that_only_the_old_primary_took_is_recorded_and_told(tmp_path, servers):
    old, new = servers
    with Rig(tmp_path, new.url) as fleet, Proxy(old.port) as writers, Proxy(old.port) as readers:
        fleet.write("app.add_job('job', '@manual', work)\napp.on('failure')(lambda event: mark('told'))")
        writer = fleet.start("--url", writers.url)
        wait_until(lambda: fleet.job("job"), 30)
        assert fleet.cli("trigger", "job", "--url", old.url).returncode == 0
        (start,) = fleet.wait_for(1, "start")
        reader = fleet.start("--url", readers.url)
        fleet.wait_for_runners(2)
        wait_for_heartbeat(fleet, reader)

        new.call("REPLICAOF", "NO", "ONE")
        os.kill(start.pid, signal.SIGKILL)
        wait_until(lambda: old.call("EXISTS", "cronkit:{default}:history:job:job"))
        writers.cut()
        time.sleep(0.5)
        move(readers, new)
        reader.wait_for_log(DATA_LOST)
        wait_until(lambda: not fleet.job("job").running)
        move(writers, new)

        writer.wait_for_log("job was lost")
        assert [entry.status for entry in fleet.app.history("job")] == ["lost"]
        fleet.stop_all()
        assert len(fleet.marks("told")) == 1


def test_a_tick_that_both_primaries_gave_out_runs_once(tmp_path, servers):
    old, new = servers
    with (
        Rig(tmp_path, new.url) as fleet,
        Proxy(old.port) as proxy,
        closing(open_store(old.url, "default")) as old_store,
    ):
        fleet.write("ticker('job', '@manual', backoff=[0], lease=1)")
        reader = fleet.start("--url", proxy.url)
        fleet.wait_for_runners(1)
        wait_for_heartbeat(fleet, reader)

        # The test stands in for two more runners: one has found the new primary, and one has not.
        new.call("REPLICAOF", "NO", "ONE")
        reader.process.send_signal(signal.SIGSTOP)
        for store, runner in (fleet.app.store, "confirmed"), (old_store, "unconfirmed"):
            apply(store, ["job:job"], Trigger(1000))
            apply(store, ["job:job"], Wake(runner, lease=4000))
            time.sleep(0.01)
        run = fleet.record("job:job").run
        apply(fleet.app.store, ["job:job"], Finish(run.fence, "ok", run.started, run.started))
        reader.process.send_signal(signal.SIGCONT)
        time.sleep(0.5)
        move(proxy, new)

        reader.wait_for_log("The store is back")
        assert fleet.app.trigger("job", wait=True).result.status == "ok"
        assert [entry.status for entry in fleet.app.history("job")] == ["ok", "ok"]
        assert fleet.marks("start", tick=1) == []
