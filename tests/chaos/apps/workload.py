"""The app under chaos, in two versions. A replica's environment says which."""

import asyncio
import ctypes
import os
import random
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import anyio.to_thread

from cronkit import app
from tests.chaos.catalog import CRASH_CODE, JOBS, LEASE
from tests.chaos.marks import marked, uptime, write

VERSION = int(os.environ["CHAOS_VERSION"])
BEAT = 0.05
CHILD = """
import os, signal, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
for _ in range(int(sys.argv[2])):
    print(end=f'["{sys.argv[1]}", "alive", {time.clock_gettime(time.CLOCK_BOOTTIME)}]\\n', flush=True)
    time.sleep(0.05)
"""


def beats(token, seconds):
    end = uptime() + seconds
    while uptime() < end:
        yield
        write(token)


def work(token, seconds):
    for _ in beats(token, seconds):
        time.sleep(BEAT)


def sometimes(rare, usual):
    return rare if random.random() < 0.25 else usual


def instant(ctx):
    with marked(ctx):
        pass


def polite(ctx):
    with marked(ctx) as token:
        for _ in beats(token, sometimes(2.5, 0.3)):
            ctx.signal.wait(BEAT)
            ctx.signal.raise_if_aborted()


async def awaiting(ctx):
    with marked(ctx) as token:
        for _ in beats(token, sometimes(1.5, 0.3)):
            await asyncio.sleep(BEAT)


def flaky(ctx):
    with marked(ctx) as token:
        work(token, 0.2)
        if random.random() < 0.5:
            raise RuntimeError("planned failure")


def deaf(ctx):
    with marked(ctx) as token:
        work(token, sometimes(3, 0.5))


def marathon(ctx):
    with marked(ctx) as token:
        work(token, 2 * LEASE)


async def swallowing(ctx):
    with marked(ctx) as token:
        for _ in beats(token, sometimes(3.5, 1)):
            with suppress(BaseException):
                await asyncio.sleep(BEAT)


def gil_holding(ctx):
    with marked(ctx):
        ctypes.PyDLL(None).usleep(int(sometimes(LEASE + 0.5, 0.2) * 1e6))  # PyDLL keeps the GIL, at no cost in CPU.


def spawning(ctx):
    """Its child ignores SIGTERM, and is often left running when the function returns."""
    with marked(ctx) as token, open(os.environ["CHAOS_MARKS"], "ab") as marks:
        child = subprocess.Popen([sys.executable, "-I", "-S", "-c", CHILD, token, str(sometimes(70, 25))], stdout=marks)
        if random.random() < 0.5:
            child.wait()


def forking(ctx):
    with marked(ctx) as token:
        if (pid := os.fork()) == 0:
            work(token, sometimes(3, 1))
            os._exit(0)
        os.waitpid(pid, 0)


def crashing(ctx):
    with marked(ctx) as token:
        work(token, 0.1)
        if random.random() < 0.25:
            os._exit(CRASH_CODE)


async def blocking(ctx):
    with marked(ctx) as token:
        work(token, sometimes(600, 0.1))


async def threaded(ctx):
    with marked(ctx) as token:
        await anyio.to_thread.run_sync(work, token, sometimes(2, 0.1))


def lazy(ctx):
    """It leaves a thread that never ends, and that must be gone before its next attempt."""
    with marked(ctx) as token:
        threading.Thread(target=work, args=[token, 600]).start()


def messy(ctx):
    with marked(ctx):
        os.chdir("/")
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(1)
    sys.exit(0)


for name, job in JOBS.items():
    if schedule := job.schedule(VERSION):
        # `warn_after` differs, so that every deploy edits every job.
        app.add_job(name, schedule, globals()[job.behaviour], lease=LEASE, warn_after=1 + VERSION, **job.options)


@app.on("failure")
def page(event):
    time.sleep(sometimes(1.5, 0.05))
    write("", "told", event.task_id or event.name, round(event.scheduled_at.timestamp() * 1000), event.attempt)


def run_task(ctx, label, seconds, failures=0):
    with marked(ctx, label) as token:
        work(token, seconds)
        if ctx.attempt <= failures:
            raise RuntimeError("planned failure")


@app.task("crashing-task", lease=LEASE, backoff=[0.2])
def crashing_task(ctx, label, seconds):
    with marked(ctx, label) as token:
        work(token, min(seconds, 0.3))
        os._exit(CRASH_CODE)


app.task("one-off", lease=LEASE, backoff=[0.2, 0.4, 0.8])(run_task)
app.task("recurring", lease=LEASE, backoff=[0.2])(run_task)
app.task("paced", lease=LEASE, pace=("20ms", "60ms"))(run_task)
if VERSION == 2:
    app.task("new-handler", lease=LEASE)(run_task)
