import os
import subprocess

from cronkit.durations import HOUR
from cronkit.policy import events
from tests.support.fleet import CRONKIT


def test_status_shows_each_problem(cronkit, world):
    app = world.app
    world.declare("hung", "abandoned", "held", "alone")
    world.declare("hourly", schedule="@hourly", ago=2 * HOUR)
    world.runner(["hung", "abandoned", "held", "hourly"], ["mail"])
    world.hang("hung")
    app.trigger("abandoned"), world.send("abandoned", events.Wake("dead"))
    world.send("held", events.Restore(world.stored("held").record, "another"))
    world.attempt("hourly", "failed"), world.run("hourly", "aborted")
    world.attempt(app.tasks.add("mail"), "failed")
    code, out, err = cronkit("status", "--check")
    rows = {line.split()[0]: line for line in out.splitlines() if line}
    assert "stuck: running for" in rows["hung"] and "runner fell silent" in rows["abandoned"]
    assert "the store lost data" in rows["held"] and "no later tick has succeeded" in rows["hourly"]
    assert "1 task failed, the last" in rows["mail"]
    assert (code, err) == (
        1,
        "cronkit: The check failed: 2 failed (hourly, mail); 1 stuck (hung); 1 with no runner (alone).\n",
    )


def test_trigger_for_a_date(cronkit, world):
    world.declare("billing", schedule="0 2 * * *")
    assert cronkit("trigger", "billing", "--for", " 2026-12-04").out == "Triggered billing for 2026-12-04T02:00:00Z.\n"
    code, _, err = cronkit("trigger", "billing", "--for", "2026-12-04 00:00")
    assert code == 2 and "2026-12-03T02:00:00Z and 2026-12-04T02:00:00Z" in err


def test_the_c_locale_gets_escaped_text(world, tmp_path):
    world.declare("bilan-été")
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for args in (["status"], ["pause", "bilan-été"]):
        assert rb"bilan-\xe9t\xe9" in subprocess.run([CRONKIT, *args], env=env, capture_output=True, check=True).stdout
    (folder := tmp_path / "été").mkdir()
    (folder / "jobs.py").write_text("from cronkit import cron\ncron('bilan-été', '@yearly')(lambda: None)", "utf-8")
    subprocess.run([CRONKIT, "run", folder / "jobs.py", "--once", "--only", "bilan-été"], env=env, check=True)
