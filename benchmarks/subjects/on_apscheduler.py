"""APScheduler 3 at its fastest: on asyncio, with no limit on lateness. It has no locks."""

import asyncio

import workload
from apscheduler.jobstores.redis import RedisJobStore
from apscheduler.schedulers.asyncio import AsyncIOScheduler
from redis import ConnectionPool


async def main():
    stores = {}
    if workload.VARIANT == "redis":
        stores["default"] = RedisJobStore(connection_pool=ConnectionPool.from_url(workload.URL))
    scheduler = AsyncIOScheduler(timezone="UTC", jobstores=stores, job_defaults={"misfire_grace_time": None})
    second, minute, hour = workload.clock_fields()
    for name in workload.NAMES:
        scheduler.add_job(workload.async_work, "cron", id=name, second=second, minute=minute, hour=hour)
    scheduler.start()
    workload.ready()
    await asyncio.Event().wait()


asyncio.run(main())
