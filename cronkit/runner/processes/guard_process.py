"""Guards. Each kills a worker and its subprocesses at a deadline, or when the coordinator is gone.

This is run as a script, and forks a guard for each order on standard input: a worker's process id, with a socket. A
negative id ends that worker's guard. Each line on the guard's socket is a deadline in uptime milliseconds, or 0 for
none. A "?" after it asks for a reply. An empty line says that the worker is gone.
"""

import ctypes
import fcntl
import gc
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Callable

_ORDER_SIZE = 4
_IS_LINUX = sys.platform == "linux"
_CLOCK = time.CLOCK_BOOTTIME if sys.platform == "linux" else time.CLOCK_MONOTONIC
_KERNEL_DELAY = 50
"""The guard goes first if it is awake: it finds more subprocesses, and gVisor's kernel would kill only the worker."""
_PR_SET_NAME = 15


def serve(orders: socket.socket) -> None:
    guards: dict[int, int] = {}
    library = ctypes.CDLL("librt.so.1" if _IS_LINUX else None)
    while (order := socket.recv_fds(orders, _ORDER_SIZE, 1))[0]:
        worker, descriptors = int.from_bytes(order[0], signed=True), order[1]
        if guard := guards.pop(abs(worker), None):
            os.kill(guard, signal.SIGKILL)
            os.waitpid(guard, 0)
        for descriptor in descriptors:
            if not (guard := os.fork()):
                try:
                    orders.close()
                    watch(descriptor, kernel_timer(library, worker) if _IS_LINUX else lambda _: None)
                finally:
                    kill(worker)
                    os._exit(0)
            guards[worker] = guard
            os.close(descriptor)


def kernel_timer(library: ctypes.CDLL, worker: int) -> Callable[[int], None]:
    """Have the kernel kill the worker's group, which it does even if every process of the runner is frozen."""
    library.prctl(_PR_SET_NAME, b"guard %d" % worker, 0, 0, 0)
    # The timer kills this process. When that dies, of any cause, one end of the pipe closes and the other signals.
    for end in os.pipe():
        fcntl.fcntl(end, fcntl.F_SETOWN, -worker)
        fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)
    timer, event = ctypes.c_void_p(), _Event()
    event[ctypes.sizeof(timer) // ctypes.sizeof(ctypes.c_int)] = signal.SIGKILL  # sigev_signo follows sigev_value.
    if library.timer_create(_CLOCK, event, ctypes.byref(timer)):
        raise OSError("the guard could not create its timer")

    def set_timer(deadline: int) -> None:
        seconds, ms = divmod(deadline and deadline + _KERNEL_DELAY, 1000)
        absolute = 1
        if library.timer_settime(timer, absolute, _Times(0, 0, seconds, ms * 1_000_000), None):
            raise OSError("the guard could not set its timer")

    return set_timer


_Event, _Times = ctypes.c_int * 16, ctypes.c_long * 4


def watch(descriptor: int, set_timer: Callable[[int], None]) -> None:
    """Returns when the worker must be killed."""
    deadline, unread = 0, b""
    while select.select([descriptor], [], [], seconds_until(deadline))[0] and (data := os.read(descriptor, 4096)):
        *lines, unread = (unread + data).split(b"\n")
        for line in lines:
            if not line:
                os._exit(0)
            set_timer(deadline := int(line.rstrip(b"?")))
            if line.endswith(b"?"):
                os.write(descriptor, b".")


def seconds_until(deadline: int) -> float | None:
    return max(0, deadline / 1000 - time.clock_gettime(_CLOCK)) if deadline else None


def kill(worker: int) -> None:
    """Its group, and then those of its session that made groups of their own, as `timeout` and shells do."""
    others = [int(name) for name in os.listdir("/proc") if name.isdigit()] if _IS_LINUX else []
    for pid in (-worker, *others):
        try:
            if pid < 0 or os.getsid(pid) == worker:
                os.kill(pid, signal.SIGKILL)
        except OSError:
            continue


if __name__ == "__main__":
    # A service manager signals every process of the runner, and the drain needs the guards.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    gc.disable()
    serve(socket.socket(fileno=0))
