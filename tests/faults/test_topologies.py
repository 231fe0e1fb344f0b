"""The kinds of Redis that people have, through `run` and `status`."""

import re
import tempfile
from pathlib import Path

from tests.faults.rig import STORE_DOWN, Rig
from tests.support.redis import Certificates, RedisCluster, RedisSentinel, RedisServer


def assert_works(fleet, *names):
    for name in names:
        fleet.wait_for(2, "start", name=name)
        fleet.assert_once_and_in_turn(name)
    status = fleet.json("status")
    assert {job["name"]: job["last_run"]["status"] for job in status["jobs"]} == dict.fromkeys(names, "ok")
    assert status["runners"]


def test_sentinel_with_tls_and_passwords_through_a_failover_and_with_a_wrong_ca(tmp_path):
    tls, stranger = Certificates(tmp_path / "tls"), Certificates(tmp_path / "stranger")
    with (
        RedisSentinel(tmp_path / "redis", tls=tls, password="hunter2", sentinel_password="swordfish") as sentinel,
        Rig(tmp_path, sentinel.url) as fleet,
    ):
        fleet.write("ticker()")
        runner = fleet.start()
        wrong_url = sentinel.url.replace(tls.ca, stranger.ca)
        misled = fleet.start("--url", wrong_url)
        assert_works(fleet, "tick")
        old = sentinel.primary
        sentinel.failover()
        fleet.next_start()
        old.kill()
        tick = fleet.next_start().tick
        fleet.next_start()
        assert fleet.job("tick").last_success_at.timestamp() >= tick
        assert_works(fleet, "tick")

        misled.wait_for_log(STORE_DOWN)
        shown, refused = fleet.cli("status"), fleet.cli("status", "--url", wrong_url)
        assert refused.returncode == 1 and "certificate" in refused.stderr and "certificate" in misled.log
        assert not fleet.marks(runner=misled.name)
        output = runner.log + misled.log + shown.stdout + shown.stderr + refused.stdout + refused.stderr
        assert not re.search("hunter2|swordfish|Traceback", output)


def test_a_cluster_of_three_nodes(tmp_path):
    with RedisCluster(tmp_path / "redis") as cluster, Rig(tmp_path, cluster.url) as fleet:
        fleet.write("for name in ('a', 'b', 'x{y}'): ticker(name)")
        runner = fleet.start()
        assert_works(fleet, "a", "b", "x{y}")
        assert fleet.app.trigger("x{y}", wait=True).result.status == "ok"
        assert "ok" in {entry.status for entry in fleet.app.history("x{y}")}
        assert runner.stop() == 0 and STORE_DOWN not in runner.log


def test_the_documented_acl_user_on_a_unix_socket(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "redis.md").read_text()
    acl = re.search(r"ACL SETUSER[^`]*", page)[0].replace("PASSWORD", "hunter2").split()
    # A socket's path has room for only about 100 characters.
    with tempfile.TemporaryDirectory() as short, RedisServer(short, "--unixsocket", f"{short}/socket") as server:
        server.call(*acl)
        server.call("ACL", "SETUSER", "default", "off")
        with Rig(tmp_path, f"unix://cronkit:hunter2@{short}/socket?db=3") as fleet:
            fleet.write("ticker()")
            runner = fleet.start()
            assert_works(fleet, "tick")
            assert runner.stop() == 0
            assert STORE_DOWN not in runner.log and "hunter2" not in runner.log
