"""huey at its fastest: no locks, no results, no logging, and only the first replica schedules.

It looks for periodic tasks as it starts and each minute after, so it is started on the tick, and for a tick every
second that minute is patched to a second.
"""

import math
import time

import workload
from huey import RedisHuey, crontab
from huey.consumer import Scheduler

huey = RedisHuey("bench", url=workload.URL, results=False)
_, minute, hour = workload.clock_fields()
for name in workload.NAMES:
    huey.periodic_task(crontab(minute=minute, hour=hour), name=name)(lambda: workload.work())
task = huey.task(name="work")(workload.work)
for _ in range(workload.TASKS):
    task()
if workload.DUE is None:
    Scheduler.periodic_task_seconds = 1
workload.ready()
if workload.VARIANT != "idle":
    workload.sleep_until(workload.DUE or math.ceil(time.time()))
huey.create_consumer(workers=1, periodic=workload.IS_FIRST).run()
