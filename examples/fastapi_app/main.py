"""FastAPI with a runner in each worker. Each tick runs once, whichever worker takes it.

pip install fastapi uvicorn
CRONKIT_URL=redis://localhost:6379 uvicorn main:api --workers 4
"""

import os

from fastapi import FastAPI

import cronkit
from cronkit import cron

api = FastAPI(lifespan=cronkit.app.lifespan)


@cron("heartbeat", "@every 1s")
async def heartbeat(ctx):
    print(f"tick {ctx.scheduled_at:%H:%M:%S} in process {os.getpid()}", flush=True)


@api.get("/")
async def home():
    return {"served_by": os.getpid()}
