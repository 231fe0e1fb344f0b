"""Kills a worker's process group at a deadline, or when the coordinator is gone. It is run as a script.

Each line on standard input is a deadline in uptime milliseconds, or 0 for none. A "?" after it asks for a reply.
On Linux the kernel does the killing, so it happens even if every process of the runner is frozen.
"""

import os
import sys
import time

SIGKILL = 9


def guard_with_kernel(group: int) -> None:
    import ctypes
    import fcntl

    # When this process dies, of any cause, one end of the pipe closes first and the other signals the group.
    for end in os.pipe():
        fcntl.fcntl(end, fcntl.F_SETOWN, -group)
        fcntl.fcntl(end, fcntl.F_SETSIG, SIGKILL)
        fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)
    rt = ctypes.CDLL("librt.so.1")
    timer, event = ctypes.c_void_p(), (ctypes.c_int * 16)()
    event[ctypes.sizeof(timer) // ctypes.sizeof(ctypes.c_int)] = SIGKILL  # sigev_signo follows sigev_value.
    if rt.timer_create(time.CLOCK_BOOTTIME, event, ctypes.byref(timer)):
        sys.exit("cronkit: the guard could not create its timer")
    absolute = 1
    for line in sys.stdin.buffer:
        seconds, ms = divmod(int(line.rstrip(b"?\n")), 1000)
        if rt.timer_settime(timer, absolute, (ctypes.c_long * 4)(0, 0, seconds, ms * 1_000_000), None):
            sys.exit("cronkit: the guard could not set its timer")
        reply(line)


def guard_by_waiting(group: int) -> None:
    import select

    deadline = 0
    with open(0, "rb", buffering=0) as orders:
        while select.select([orders], [], [], seconds_until(deadline))[0] and (line := orders.readline()):
            deadline = int(line.rstrip(b"?\n"))
            reply(line)
    os.killpg(group, SIGKILL)


def seconds_until(deadline: int) -> float | None:
    return max(0, deadline / 1000 - time.clock_gettime(time.CLOCK_MONOTONIC)) if deadline else None


def reply(line: bytes) -> None:
    if line.endswith(b"?\n"):
        os.write(1, b".")


if __name__ == "__main__":
    import signal

    # A service manager signals every process of the runner, and the drain needs the guard.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    try:
        (guard_with_kernel if sys.platform == "linux" else guard_by_waiting)(int(sys.argv[1]))
    except ConnectionError:  # The coordinator died with a reply unread.
        os.killpg(int(sys.argv[1]), SIGKILL)
