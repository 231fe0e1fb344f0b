"""Starting worker processes: by forking the template where that is safe, and otherwise by importing the app."""

import logging
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import count

from cronkit.durations import SECOND
from cronkit.runner.inbox import Inbox
from cronkit.runner.processes.guard import GuardParent
from cronkit.runner.processes.handle import Worker
from cronkit.runner.processes.interpreter import python
from cronkit.runner.processes.poller import Poller
from cronkit.runner.processes.process_worker import ProcessWorker
from cronkit.runner.processes.relay import STDERR, STDOUT, relay
from cronkit.uptime import uptime
from cronkit.worker.channel import FORK_REQUEST_SIZE
from cronkit.worker.green import current_greenlet
from cronkit.worker.protocol import ForkExited, Load

log = logging.getLogger("cronkit")

_PROGRAM = "cronkit.launch.worker_main"
_MOST_IMPORTING = max(2, os.cpu_count() or 2)
_MOST_FORKING = 8
_TEMPLATE_EXIT_SECONDS = 0.3


class Spawner:
    def __init__(
        self, inbox: Inbox, load: Callable[[], Load], env: Callable[[], Mapping[str, str]], *, fork: bool = True
    ) -> None:
        """`load` says what a process is to import."""
        self.template: ProcessWorker | None = None
        """It has imported the app, and runs no job."""
        self._inbox, self._load, self._env = inbox, load, env
        self._may_fork = fork and sys.platform == "linux"
        self._candidate: Worker | None = None
        """It is importing the app, and may become the template."""
        self._forks: dict[int, ProcessWorker] = {}
        self._numbers, self._forking = count(), threading.Lock()
        self._templates: list[ProcessWorker] = []
        """With any that no longer forks."""
        self._poller: Poller | None = None
        self._guards = GuardParent()

    def room(self, booting: list[Worker]) -> int:
        """How many more workers may be started now."""
        if self.template:
            return _MOST_FORKING - sum(isinstance(one, ProcessWorker) and one.process is None for one in booting)
        if self._may_fork:
            return 0 if self._candidate in booting else 1
        return _MOST_IMPORTING - len(booting)

    def spawn(self) -> Worker:
        poller = self._poller = self._poller or Poller(self._inbox)
        if template := self.template:
            number = next(self._numbers)
            # The report of its exit must not come before it is known here.
            with self._forking:
                worker = self._forks[number] = ProcessWorker(
                    self._inbox, poller, self._guards, partial(_fork, template, number)
                )
            return worker
        load, started = self._load(), list[subprocess.Popen[bytes]]()
        worker = ProcessWorker(self._inbox, poller, self._guards, lambda ends: started.append(self._popen(*ends)))
        threading.Thread(target=_wait, args=[started[0], worker], name="cronkit-watch", daemon=True).start()
        load.may_fork, self._candidate = self._may_fork, worker
        worker.send([load])
        return worker

    def _popen(self, connection: int, stdout: int, stderr: int) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [python(), "-P", "-m", _PROGRAM, str(connection)],
            env={**os.environ, **self._env()},
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            pass_fds=[connection],
            start_new_session=True,
        )

    def adopt_template(self, worker: Worker) -> None:
        assert isinstance(worker, ProcessWorker)
        self.template, worker.on_fork_exited = worker, self._fork_exited
        self._templates.append(worker)

    def _fork_exited(self, message: ForkExited) -> None:
        with self._forking:
            if worker := self._forks.pop(message.number, None):
                worker.exited(message.code)

    def stop_forking(self, reason: str) -> None:
        """A template that says so stays, as it still reports the exits of its forks."""
        if self._may_fork:
            log.warning(
                "Each worker imports the app afresh, which takes more time and memory than a fork, because %s. "
                "To avoid that, do it on first use or in a startup hook.",
                reason,
            )
        self.template, self._may_fork = None, False

    def check_template(self) -> None:
        if self.template and (self.template.killed or self.template.is_frozen()):
            self.drop_template()

    def drop_template(self) -> None:
        """Its forks go on."""
        if self.template:
            self.template.kill()
            self.template = None

    def exited(self, worker: Worker) -> None:
        if worker is self.template:
            log.warning("The process that workers are forked from has ended. The app is imported again.")
            self.template = None
        self._templates = [one for one in self._templates if one is not worker]
        worker.close()

    def close(self) -> None:
        for template in self._templates:
            with suppress(OSError):
                template.socket.shutdown(socket.SHUT_WR)  # It runs the app's exit handlers.
            template.ended.wait(_TEMPLATE_EXIT_SECONDS)
            template.kill()
            template.ended.wait(_TEMPLATE_EXIT_SECONDS)
            template.close()
        self._guards.close()
        if self._poller:
            self._poller.close()
        self.template, self._templates, self._poller = None, [], None
        for stream in (STDOUT, STDERR):
            relay(stream).flush(uptime() + SECOND)


def _fork(template: ProcessWorker, number: int, descriptors: list[int]) -> None:
    socket.send_fds(template.socket, [number.to_bytes(FORK_REQUEST_SIZE)], descriptors)


def _wait(process: subprocess.Popen[bytes], worker: ProcessWorker) -> None:
    """It waits on the whole group: as a container's first process, the runner inherits the jobs' orphans."""
    if current_greenlet() is not None:  # There, waiting on a group would stop the whole host.
        worker.exited(process.wait())
        return
    process.returncode, has_exited = 0, False
    with suppress(ChildProcessError):
        while True:
            pid, status = os.waitpid(-process.pid, 0)
            if pid == process.pid:
                has_exited = True
                worker.exited(os.waitstatus_to_exitcode(status))
    if not has_exited:
        worker.exited(None)  # A host such as gunicorn reaps every child.
