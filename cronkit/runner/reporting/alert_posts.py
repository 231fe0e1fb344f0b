"""Posting alerts to `--alert-url`, one at a time, on a thread."""

import html
import logging
import os
import queue
import threading
from contextlib import suppress
from typing import NamedTuple

import msgspec

from cronkit.definitions.secret_urls import check_secret_url
from cronkit.durations import DAY, MINUTE, SECOND, span
from cronkit.errors import CronkitError
from cronkit.policy.alerts import QUIET_FOR, EventData, next_post
from cronkit.policy.status import HandlerTally, has_failed_tasks
from cronkit.runner.events import Report
from cronkit.runner.inbox import Inbox
from cronkit.runner.reporting.log_lines import describe_alert
from cronkit.runner.reporting.web_calls import call
from cronkit.runner.state.stored_alerts import StoredAlerts
from cronkit.storage.alerts import arose_at, read_last_post, save_last_post
from cronkit.storage.tallies import tally_handlers
from cronkit.stores import Row, Store
from cronkit.worker.hooks import event_of

log = logging.getLogger("cronkit")

_TRIED_FOR = DAY
_LONGEST_PAUSE = MINUTE


def resolve_alert_url(explicit: str | None) -> str | None:
    if explicit is not None:
        return check_secret_url(explicit, "--alert-url")
    url = os.environ.get("CRONKIT_ALERT_URL")
    return None if url is None else check_secret_url(url, "CRONKIT_ALERT_URL")


class AlertPosted(NamedTuple):
    key: str


class AlertPosts:
    """An observer."""

    def __init__(self, url: str, alerts: StoredAlerts, store: Store, namespace: str, inbox: Inbox) -> None:
        self._url, self._alerts, self._store, self._namespace, self._inbox = url, alerts, store, namespace, inbox
        self._queue: queue.Queue[tuple[Row, EventData] | None] = queue.Queue()
        self._has_thread = self._is_failing = False
        self._closed = threading.Event()

    @property
    def is_busy(self) -> bool:
        """With posts that are worth waiting for."""
        return bool(self._alerts.held) and not self._is_failing

    def __call__(self, reports: list[Report]) -> None:
        while self._alerts.found:
            key, alert = self._alerts.found.popleft()
            self._queue.put((self._alerts.held[key], alert))
        for report in reports:
            if report.alert and report.alert_keys and "url" in report.alert_keys:
                self._queue.put((self._alerts.held[report.alert_keys["url"]], report.alert))
        if self._alerts.held and not self._has_thread:
            self._has_thread = True
            threading.Thread(target=self._serve, name="cronkit-alerts", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._queue.put(None)

    def _serve(self) -> None:
        while (item := self._queue.get()) and not self._closed.is_set():
            pause = SECOND
            while not self._post(item[1], arose_at(item[0])):
                self._is_failing = True
                self._inbox.wake()
                if self._closed.wait(pause / SECOND):
                    return
                pause = min(pause * 2, _LONGEST_PAUSE)
            self._is_failing = False
            self._inbox.put(AlertPosted(item[0].key))

    def _post(self, alert: EventData, arose: int) -> bool:
        """Returns whether it is done with."""
        try:
            now, row, last = read_last_post(self._store, alert.name)
            if alert.event == "recovery" and alert.task_id and self._others_have_failed(alert.name, now):
                return True
        except CronkitError:  # The runner logs the outage.
            return False
        if (post := next_post(last, alert.event, now)) is None:
            return True
        if refusal := call(self._url, self._body(alert)):
            is_final = not refusal.may_pass or now > arose + _TRIED_FOR
            fate = "It is given up: check the URL" if is_final else "It stays stored, and is tried again"
            log.error("The %s alert for %r was not posted: %s. %s.", alert.event, alert.name, refusal.reason, fate)
            return is_final
        with suppress(CronkitError):
            save_last_post(self._store, alert.name, row, post)
        return True

    def _others_have_failed(self, handler: str, now: int) -> bool:
        """Then one task's recovery is no all-clear."""
        return has_failed_tasks(tally_handlers(self._store, now).get(handler, HandlerTally()), now)

    def _body(self, alert: EventData) -> bytes:
        is_named = self._namespace != "default"
        text = describe_alert(alert, f"CRONKIT_NAMESPACE={self._namespace} " * is_named)
        if alert.event == "failure":
            text += f"\nMore about {alert.name} may be held back for {span(QUIET_FOR / SECOND)}: see `cronkit status`."
        if is_named:
            text = f"[{self._namespace}] {text}"
        fields = event_of(alert, self._namespace)._asdict()
        for unwanted in ("traceback", "retry_at", "count"):
            del fields[unwanted]
        # Slack reads <...> as a link or a mention.
        return msgspec.json.encode({"text": html.escape(text, quote=False), "namespace": self._namespace, **fields})
