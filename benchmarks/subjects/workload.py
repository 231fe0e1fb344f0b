"""What a subject is asked to do, and the job body that they all share."""

import json
import os
import time

_asked = json.loads(os.environ["WORKLOAD"])
URL = _asked["url"]
NAMES = [f"job-{number}" for number in range(_asked["jobs"])]
TASKS = _asked["tasks"]
DUE = _asked["due"]
"""The epoch second of the one tick, or None for a tick every second. Tasks are stored by then, and begin then."""
VARIANT = _asked["variant"]
SPARE_PORTS = _asked.get("ports")
IS_FIRST = os.environ["REPLICA"] == "0"

if "heavy" in VARIANT:
    import heavy  # noqa: F401

_starts = os.open(f"starts-{os.environ['REPLICA']}", os.O_WRONLY | os.O_CREAT | os.O_APPEND)


def clock_fields():
    """Second, minute and hour, in UTC."""
    return ("*", "*", "*") if DUE is None else tuple(str(field) for field in reversed(time.gmtime(DUE)[3:6]))


def work():
    os.write(_starts, b"%.6f\n" % time.time())


async def async_work():
    work()


def ready():
    with open(f"ready-{os.environ['REPLICA']}", "a") as file:
        file.write(f"{time.time()}\n")


def sleep_until(moment):
    time.sleep(max(moment - time.time(), 0))
