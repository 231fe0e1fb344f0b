"""The app that the `wide` suite runs: jobs that never come due, and handlers that do nothing."""

import os
import time

from cronkit import App


def job():
    print("A line for the log")


async def nothing(text=""):
    pass


async def since(sent):
    return time.time() - sent


def build(url, jobs):
    app = App(url)
    for number in range(jobs):
        app.add_job(f"job-{number}", "@every 3650d", job)
    for name, handler in (("later", nothing), ("now", nothing), ("timed", since)):
        app.task(name)(handler)
    return app


if "WORKLOAD" in os.environ:
    import workload

    app = build(workload.URL, len(workload.NAMES))
    app.on("startup")(workload.ready)
    if workload.VARIANT == "ticking":
        app.add_job("tick", "* * * * * *", workload.async_work)
