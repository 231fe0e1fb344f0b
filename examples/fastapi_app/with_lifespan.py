"""FastAPI with a lifespan of its own, whose resources the jobs share.

pip install fastapi uvicorn
CRONKIT_URL=redis://localhost:6379 uvicorn with_lifespan:api --workers 4
"""

import asyncio
import os
from contextlib import asynccontextmanager

from fastapi import FastAPI

import cronkit
from cronkit import cron


@asynccontextmanager
async def lifespan(api):
    api.state.outbox = asyncio.Queue()  # Or a database pool, or an HTTP client: jobs run on this same loop.
    sender = asyncio.create_task(send_from(api.state.outbox))
    # Innermost, so that jobs start after the resources are ready, and have finished before they go.
    async with cronkit.app.running(grace="10s"):
        yield
    await api.state.outbox.join()
    sender.cancel()


async def send_from(outbox):
    while True:
        print(await outbox.get(), flush=True)
        outbox.task_done()


api = FastAPI(lifespan=lifespan)


@cron("heartbeat", "@every 1s")
async def heartbeat(ctx):
    await api.state.outbox.put(f"tick {ctx.scheduled_at:%H:%M:%S} in process {os.getpid()}")


@api.get("/")
async def home():
    return {"served_by": os.getpid()}
