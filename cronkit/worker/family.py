"""Finding and signalling the processes that a job started. As a rule they stay in their worker's session."""

import os
import signal
from collections.abc import Iterable, Iterator
from contextlib import suppress

import psutil


def in_session(*sessions: int) -> Iterator[psutil.Process]:
    """The live ones, this process apart. Judge each as it comes: if it ends later, its children may be missing."""
    me = os.getpid()
    for pid in _every_pid():
        try:
            if os.getsid(pid) in sessions and pid != me and is_alive(process := psutil.Process(pid)):
                yield process
        except (OSError, psutil.Error):
            continue


def everything() -> list[psutil.Process]:
    return of_pids(pid for pid in _every_pid() if pid != os.getpid())


def of_pids(pids: Iterable[int]) -> list[psutil.Process]:
    """Unlike a number, these never come to mean another process."""
    found = []
    for pid in pids:
        with suppress(psutil.Error):
            found.append(psutil.Process(pid))
    return found


def with_descendants(roots: Iterable[psutil.Process], among: Iterable[psutil.Process]) -> list[psutil.Process]:
    found, parents = {process.pid: process for process in roots}, {}
    for process in among if found else ():
        with suppress(psutil.Error):
            parents[process] = process.ppid()
    while children := [one for one, parent in parents.items() if parent in found and one.pid not in found]:
        found |= {child.pid: child for child in children}
    return list(found.values())


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def is_frozen(process: psutil.Process) -> bool:
    try:
        return process.status() == psutil.STATUS_STOPPED
    except psutil.Error:
        return False


def has_left(process: psutil.Process, session: int) -> bool:
    try:
        return os.getsid(process.pid) != session
    except OSError:
        return False


def send(processes: Iterable[psutil.Process], number: int) -> None:
    """The oldest first, or a shell could go on to its next command."""
    for process in sorted(processes, key=_age):
        with suppress(psutil.Error):
            process.send_signal(number)


def _age(process: psutil.Process) -> tuple[float, int]:
    try:
        return process.create_time(), process.pid
    except psutil.Error:
        return 0, 0


def kill_sessions(leaders: list[int]) -> None:
    killed: set[psutil.Process] = set()
    while found := set(in_session(*leaders)) - killed:  # One may have forked meanwhile.
        send(found, signal.SIGKILL)
        killed |= found


def _every_pid() -> Iterator[int]:
    """Including those that appear meanwhile, since a shell may start its child and exit during the search."""
    seen: set[int] = {0}
    while new := set(psutil.pids()) - seen:
        yield from new
        seen |= new
