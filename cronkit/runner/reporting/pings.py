"""Calling jobs' `heartbeat` URLs. Each job's calls keep their order, and a slow receiver holds up few others."""

import logging
import threading
import time
from collections import deque
from urllib.parse import urlsplit

from cronkit.durations import MINUTE
from cronkit.runner.events import Report
from cronkit.runner.inbox import Inbox
from cronkit.runner.reporting.web_calls import call
from cronkit.uptime import NEVER, uptime

log = logging.getLogger("cronkit")

_MOST_THREADS = 16
_MOST_WAITING = 10
"""For each job. Older ones are dropped, since only the newest say how it is now."""
_PAUSES_SECONDS = (0.5, 2)
_SUFFIXES = {"start": "/start", "success": "", "failure": "/fail", None: "/fail"}


def _with_suffix(url: str, suffix: str) -> str:
    parts = urlsplit(url)
    return parts._replace(path=parts.path.rstrip("/") + suffix).geturl() if suffix else url


class Pings:
    """An observer."""

    def __init__(self, inbox: Inbox) -> None:
        self.urls: dict[str, str] = {}
        """By the job's name."""
        self._inbox, self._lock = inbox, threading.Lock()
        self._waiting: dict[str, deque[str]] = {}
        self._turns: deque[str] = deque()
        """The jobs with calls waiting and none under way."""
        self._threads = 0
        self._warned_at = -NEVER

    @property
    def is_busy(self) -> bool:
        return self._threads > 0

    def __call__(self, reports: list[Report]) -> None:
        for report in reports if self.urls else ():
            name, run = report.record.name, report.record.run
            is_retry = report.event == "start" and run is not None and run.attempt > 1
            is_news = report.entry is not None or report.alert is None
            if name in self.urls and report.event in _SUFFIXES and is_news and not is_retry:
                self._add(name, _with_suffix(self.urls[name], _SUFFIXES[report.event]))

    def _add(self, name: str, url: str) -> None:
        with self._lock:
            if name not in self._waiting:
                self._turns.append(name)
                if self._threads < _MOST_THREADS:
                    self._threads += 1
                    threading.Thread(target=self._serve, name="cronkit-ping", daemon=True).start()
            self._waiting.setdefault(name, deque(maxlen=_MOST_WAITING)).append(url)

    def _serve(self) -> None:
        while True:
            with self._lock:
                if not self._turns:
                    self._threads -= 1
                    break
                url = self._waiting[name := self._turns.popleft()].popleft()
            self._ping(name, url)
            with self._lock:
                if self._waiting[name]:
                    self._turns.append(name)
                else:
                    del self._waiting[name]
        self._inbox.wake()

    def _ping(self, name: str, url: str) -> None:
        pauses = list(_PAUSES_SECONDS)
        while (refusal := call(url)) and refusal.may_pass and pauses and not self._waiting[name]:
            time.sleep(pauses.pop(0))
        if refusal and uptime() >= self._warned_at + MINUTE:
            self._warned_at = uptime()
            log.warning("The heartbeat of %r was not sent: %s.", name, refusal.reason)
