"""pydocket. For speed it polls every 10 ms, runs 50 at once and keeps no results; when idle it has its defaults."""

import asyncio
from datetime import timedelta

import workload
from docket import Cron, Docket, Worker

POLL = timedelta(milliseconds=10)
FAST = {"concurrency": 50, "minimum_check_interval": POLL, "scheduling_resolution": POLL}


def periodic(name):
    schedule = Cron(" ".join(workload.clock_fields()) + " * * *")

    async def job(cron=schedule):
        workload.work()

    job.__name__ = job.__qualname__ = name
    return job


async def main():
    async with Docket(url=workload.URL, execution_ttl=timedelta(0)) as docket:
        for name in workload.NAMES:
            docket.register(periodic(name))
        for _ in range(workload.TASKS):
            await docket.add(workload.async_work)()
        async with Worker(docket, **({} if workload.VARIANT == "idle" else FAST)) as worker:
            if workload.TASKS:
                workload.ready()
                workload.sleep_until(workload.DUE)
            running = asyncio.create_task(worker.run_forever())
            async with docket.redis() as redis:
                while workload.DUE and await redis.zcard(docket.queue_key) < len(workload.NAMES):
                    await asyncio.sleep(0.05)
            workload.ready()
            await running


asyncio.run(main())
