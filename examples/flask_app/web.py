"""Flask with a runner in each gunicorn worker, which gunicorn.conf.py starts and stops.

pip install flask gunicorn
CRONKIT_URL=redis://localhost:6379 gunicorn --preload -w 3 web:site
"""

import os

from flask import Flask

from cronkit import StoreUnavailable, app, cron

site = Flask(__name__)


@cron("heartbeat", "@every 1s")
def heartbeat(ctx):
    print(f"tick {ctx.scheduled_at:%H:%M:%S} in process {os.getpid()}", flush=True)


@app.task("warm-cache")
def warm_cache():
    with site.app_context():
        print("cache warmed", flush=True)


@site.get("/")
def home():
    return {"served_by": os.getpid()}


# Using the store before the fork is safe: each worker opens its own connections.
try:
    app.tasks.add("warm-cache", key="deploy")
except StoreUnavailable as error:
    site.logger.warning("Starting with a cold cache: %s", error)
