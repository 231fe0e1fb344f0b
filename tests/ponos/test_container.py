"""What can be checked of the example's container files without Docker."""

import json
import re
import subprocess
from pathlib import Path

from tests.support import require, wait_until
from tests.support.fleet import CRONKIT

EXAMPLE = Path(__file__).parents[2] / "examples" / "ponos"
DOCKERFILE = (EXAMPLE / "Dockerfile").read_text()


def test_the_paths_exist():
    to_json = [require("ruby"), "-ryaml", "-rjson", "-e", "puts YAML.load_file('compose.yaml').to_json"]
    scheduler = json.loads(subprocess.check_output(to_json, cwd=EXAMPLE))["services"]["scheduler"]
    context = EXAMPLE / scheduler["build"]["context"]
    assert (context / scheduler["build"]["dockerfile"]).read_text() == DOCKERFILE
    copied = " ".join(re.findall(r"^COPY (.*) \S+$", DOCKERFILE, re.MULTILINE)).split()
    assert {(context / path).exists() for path in copied} == {True}
    source, mount, _ = scheduler["volumes"][0].split(":")
    assert (EXAMPLE / source).is_file()
    assert f"WORKDIR {Path(mount).parent}\n" in DOCKERFILE


def test_the_command_and_the_health_check(fleet, redis_server):
    (_, *health), (_, *run) = map(json.loads, re.findall(r"CMD (\[.*\])", DOCKERFILE))
    text = re.sub(r"redis://[^\"]+", redis_server.url, (EXAMPLE / "ponos.toml").read_text())
    (fleet.folder / "ponos.toml").write_text(text.replace("*/10", "*"))

    runner = fleet.spawn([CRONKIT, *run])
    assert "HeartbeatJob" in wait_until(lambda: redis_server.call("LINDEX", "queue:default", -1), 30)
    assert fleet.cli(*health).returncode == 0
    assert len(fleet.json("status", "--app", "ponos.toml")["jobs"]) == 3
    assert runner.stop() == 0
    assert fleet.cli(*health).returncode == 1
