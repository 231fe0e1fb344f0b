"""cronkit with no option set but the one under test: every guarantee is on, and every start and result is logged."""

import os
import subprocess
import sys
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import workload

from cronkit import App

ZONES = [
    "Europe/Paris",
    "Europe/London",
    "Europe/Kyiv",
    "Atlantic/Azores",
    "Africa/Cairo",
    "Africa/Lagos",
    "America/New_York",
    "America/Chicago",
    "America/Denver",
    "America/Los_Angeles",
    "America/Sao_Paulo",
    "America/St_Johns",
    "Asia/Kolkata",
    "Asia/Kathmandu",
    "Asia/Tokyo",
    "Asia/Tehran",
    "Asia/Shanghai",
    "Australia/Sydney",
    "Australia/Lord_Howe",
    "Pacific/Auckland",
]


def varied_schedule(number):
    """A different expression for each job, all of which tick at the due second."""
    zone = ZONES[number % len(ZONES)]
    due = datetime.fromtimestamp(workload.DUE, ZoneInfo(zone))
    hours = {due.hour, *((due.hour + 2 + bit) % 24 for bit in range(20) if number >> bit & 1)}
    return f"{due.second} {due.minute} {','.join(map(str, sorted(hours)))} * * *", zone


async def fail():
    if "hook" not in workload.VARIANT:
        workload.work()
    raise ValueError


def build():
    app = App(workload.URL)
    body = workload.work if "def" in workload.VARIANT else workload.async_work
    options = {name: value for name, value in [("timeout", "1h"), ("isolate", True)] if name in workload.VARIANT}
    usual = " ".join(workload.clock_fields()) + " * * *", "UTC"
    for number, name in enumerate(workload.NAMES):
        schedule, zone = varied_schedule(number) if workload.VARIANT == "varied" else usual
        app.add_job(name, schedule, body, tz=zone, **options)
    if "failing" in workload.VARIANT:
        app.task("work", backoff=[])(fail)
        if "hook" in workload.VARIANT:
            app.on("failure")(workload.work)
    elif workload.TASKS:
        app.task("work", **options, **({"concurrency": 1} if "serial" in workload.VARIANT else {}))(body)
    app.on("startup")(workload.ready)
    return app


def watch(command):
    """Have the dashboard and the metrics both fetched just as the burst begins."""
    dashboard, metrics = map(str, workload.SPARE_PORTS)
    subprocess.Popen([command, "dashboard", "--url", workload.URL, "--port", dashboard], stdout=subprocess.DEVNULL)
    for port in (dashboard, metrics):
        fetch = (
            f"import urllib.request as web, workload; workload.sleep_until({workload.DUE - 0.01}); "
            f"web.urlopen('http://127.0.0.1:{port}/').read(); workload.sleep_until({workload.DUE + 60})"
        )
        subprocess.Popen([sys.executable, "-c", fetch])


if __name__ != "__main__":
    app = build()
elif workload.VARIANT == "embedded":
    build().run()
else:
    if workload.TASKS:
        at = datetime.fromtimestamp(workload.DUE, UTC)
        App(workload.URL).tasks.add_many({"name": "work", "at": at} for _ in range(workload.TASKS))
    command = os.path.join(os.path.dirname(sys.executable), "cronkit")
    options = ["--metrics-port", str(workload.SPARE_PORTS[1])] if workload.VARIANT in ("metrics", "watched") else []
    if workload.VARIANT == "watched":
        watch(command)
    os.execv(command, [command, "run", "on_cronkit:app", *options])
