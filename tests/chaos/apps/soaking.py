"""The app of the soak: many quick runs, of which a good part fail in one way or another."""

import asyncio
import os
import random
import signal
import subprocess
import sys
import threading

from cronkit import NoRetry, app

# One byte a run, so the file's size counts them.
TALLY = os.open(os.environ["SOAK_TALLY"], os.O_WRONLY | os.O_APPEND)


def raise_with_ballast():
    ballast = b"x" * 2**20
    raise MemoryError(f"planned failure, holding {len(ballast)} bytes")


def give_up():
    raise NoRetry("planned failure")


def fail():
    raise RuntimeError("planned failure")


def behave():
    print("a line of output")


def leave_a_thread():
    threading.Timer(0.01, int).start()


def leave_a_child():
    subprocess.Popen(["true"])


WEIGHTS = {behave: 75, fail: 12, give_up: 4, sys.exit: 3, raise_with_ballast: 3, leave_a_thread: 2, leave_a_child: 0.2}


def mixed():
    os.write(TALLY, b".")
    random.choices([*WEIGHTS], [*WEIGHTS.values()])[0]()


async def sometimes_slow():
    os.write(TALLY, b".")
    await asyncio.sleep(random.choice([0, 0, 0, 60]))


def crash():
    os.write(TALLY, b".")
    random.choice([lambda: os._exit(1), lambda: os.kill(os.getpid(), signal.SIGKILL)])()


for number in range(int(os.environ["SOAK_JOBS"])):
    if number % 4:
        app.add_job(f"mixed-{number}", "@every 250ms", mixed, backoff=[0.02] if number % 2 else None)
    else:
        app.add_job(f"slow-{number}", "@every 250ms", sometimes_slow, timeout="100ms")
# In a process of its own, because the death of a shared worker would wipe out any leak in it.
app.add_job("crash", "@every 3s", crash, isolate=True)
app.task("mixed", backoff=[0.02, 0.02])(mixed)
