"""What the jobs write about themselves, on a clock that the machine shares and no fault touches."""

import json
import os
import time
from contextlib import contextmanager
from dataclasses import dataclass


def uptime():
    return time.clock_gettime(time.CLOCK_BOOTTIME)


@dataclass
class Attempt:
    name: str
    task: str | None
    """The label that the rig gave the task."""
    tick: int
    """In epoch milliseconds."""
    number: int
    fence: int
    replica: str
    pid: int
    started: float
    last_seen: float
    """Its last sign of life, or that of a child."""
    returned: bool = False

    @property
    def subject(self):
        return f"{self.name} {self.task}" if self.task else self.name

    def __str__(self):
        return (
            f"[tick {self.tick}, attempt {self.number}, fence {self.fence}, on {self.replica} pid {self.pid}, "
            f"alive {self.started:.3f} to {self.last_seen:.3f}]"
        )


def write(token, what="alive", *facts):
    descriptor = os.open(os.environ["CHAOS_MARKS"], os.O_WRONLY | os.O_APPEND)
    os.write(descriptor, f"{json.dumps([token, what, uptime(), *facts])}\n".encode())
    os.close(descriptor)


@contextmanager
def marked(ctx, task=None):
    """Gives the token under which the attempt and its children write that they are alive."""
    token, tick = os.urandom(6).hex(), round(ctx.scheduled_at.timestamp() * 1000)
    write(token, "start", ctx.name, task, tick, ctx.attempt, ctx.fence, os.environ["RUNNER"], os.getpid())
    try:
        yield token
    except BaseException:
        write(token)
        raise
    write(token, "return")


class Reader:
    def __init__(self, path):
        self._path, self._offset, self._attempts = path, 0, {}
        self._told = set()
        path.touch()

    def told(self):
        """The calls of the `failure` hook that have ended: the job or the task's id, the tick and the attempt."""
        self.attempts()
        return self._told

    def attempts(self):
        """All so far, in the order that they started."""
        with self._path.open("rb") as file:
            file.seek(self._offset)
            lines = file.read().split(b"\n")[:-1]
        for line in lines:
            self._offset += len(line) + 1
            # A kill can cut a write short at a page's end, and the next mark then follows on the same line.
            token, what, at, *facts = json.loads(line[line.rindex(b"[") :])
            if what == "told":
                self._told.add(tuple(facts))
                continue
            if what == "start":
                self._attempts[token] = Attempt(*facts, started=at, last_seen=at)
            attempt = self._attempts[token]
            attempt.last_seen = max(attempt.last_seen, at)
            attempt.returned |= what == "return"
        return sorted(self._attempts.values(), key=lambda attempt: attempt.started)
