import re
import signal
import socket
import sys

import httpx2

from cronkit.cli import main
from tests.support.fleet import CRONKIT, Fleet

SECRET = "0123456789abcdef0123"


def test_the_command_serves_with_a_token_and_stops_on_ctrl_c(tmp_path, redis_server, world):
    world.declare("billing")
    with Fleet(tmp_path, redis_server.url) as fleet:
        server = fleet.spawn([CRONKIT, "dashboard", "--port", "0"], {"CRONKIT_DASHBOARD_TOKEN": SECRET})
        server.wait_for_log("is at http://127.0.0.1:", 60)
        with httpx2.Client(base_url=re.search(r"http://\S+", server.log)[0], trust_env=False, timeout=30) as client:
            assert client.get("/").status_code == 401
            assert "billing" in client.get("/", headers={"Authorization": f"Bearer {SECRET}"}).text
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(30) == 0
        assert SECRET not in server.log and "Traceback" not in server.log


def test_refusals_name_the_fix(capsys, sqlite_url):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = ["dashboard", "--url", sqlite_url, "--port", str(taken.getsockname()[1])]
        for options, code, words in [
            (["--host", "0.0.0.0"], 2, "CRONKIT_DASHBOARD_TOKEN"),
            (["--host", ""], 2, "CRONKIT_DASHBOARD_TOKEN"),
            (["--token", "short"], 2, "openssl rand"),
            (["--allow-host", "*"], 2, "one name"),
            ([], 1, "Change --host or --port"),
        ]:
            assert main([*command, *options]) == code
            assert words in capsys.readouterr().err


def test_a_missing_extra_names_the_fix(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    for name in [name for name in sys.modules if name.startswith("cronkit.dashboard")]:
        monkeypatch.delitem(sys.modules, name)
    assert main(["dashboard"]) == 2
    assert "pip install '.[dashboard]'" in capsys.readouterr().err
