import psutil

from tests.support import wait_until
from tests.support.fleet import Fleet

APP = """
@cron("tick", "* * * * * *")
def tick(ctx):
    mark("{}", ctx)
"""


def test_restarts_on_a_change_survives_a_syntax_error_and_replays_nothing(tmp_path, sqlite_url):
    with Fleet(tmp_path, sqlite_url) as fleet:
        fleet.write(APP.format("v1"))
        runner = fleet.start("--reload")
        fleet.wait_for(1, "v1")
        fleet.write(APP.format("v2"))
        fleet.wait_for(1, "v2")

        fleet.write("def broken(:")
        runner.wait_for_log("SyntaxError")
        runner.wait_for_log("It starts again when a file changes")
        fleet.write(APP.format("v3"))
        fleet.wait_for(1, "v3")

        family = runner.family()
        assert runner.stop() == 0
        wait_until(lambda: not any(one.is_running() and one.status() != psutil.STATUS_ZOMBIE for one in family))
        ticks = [mark.tick for mark in fleet.marks()]
        assert ticks == sorted(set(ticks))


def test_reload_and_once_are_refused_together(tmp_path, sqlite_url):
    with Fleet(tmp_path, sqlite_url) as fleet:
        result = fleet.cli("run", "jobs", "--reload", "--once")
    assert result.returncode == 2
    assert "give one of them" in result.stderr
