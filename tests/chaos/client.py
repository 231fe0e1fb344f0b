"""The rig as an application: it adds tasks, and copies cronkit's history before newer entries push it out."""

import json
import random
import threading
from contextlib import suppress
from datetime import datetime
from itertools import count

from cronkit import App
from cronkit.errors import StoreUnavailable, UsageError
from tests.chaos.catalog import JOBS, RECURRING_PERIOD
from tests.chaos.judge import Account, Task
from tests.chaos.marks import uptime

STOPPED = {"lost", "interrupted", "aborted", "timed_out"}
NOT_RUN = {"skipped", "missed"}
RECURRING_LIFE = 8
ADD_INTERVAL = 0.2


def ms(moment):
    return round(moment.timestamp() * 1000)


class Client:
    def __init__(self, url, seed):
        self.app, self.tasks = App(url, "default"), {}
        self.entries = {}
        """For each job and recurring task, the newest form of each entry."""
        self._created = {}
        self._random, self._stopping = random.Random(seed), threading.Event()

    def run(self):
        for number in count():
            with suppress(StoreUnavailable):
                self._add(number)
                if number % 10 == 0:
                    self.copy_history()
                    self.cancel_recurring(older_than=RECURRING_LIFE)
            if self._stopping.wait(ADD_INTERVAL):
                return

    def stop(self):
        self._stopping.set()

    def _add(self, number):
        name = ("paced", "one-off", "new-handler", "one-off")[number % 4] if number % 15 else "recurring"
        name = "crashing-task" if number % 30 == 7 else name
        choose, label, options = self._random.choice, f"#{number}", {}
        args = {
            "label": label,
            "seconds": choose([0, 0.1, 0.1, 0.1, 0.2, 2.5] if name == "paced" else [0, 0.3, 1.2, 3]),
        }
        if name == "recurring":
            options = {"cron": f"@every {RECURRING_PERIOD}s"}
        elif name == "one-off":
            options, args["failures"] = {"delay": choose([0, 0, 1.5])}, choose([0, 0, 1, 9]) * (args["seconds"] < 1)
        sent = uptime()
        task_id = self.app.tasks.add(name, args=args, **options)
        self.tasks[task_id] = Task(name, label, sent, uptime())

    def cancel_recurring(self, older_than=0):
        for info in self.app.tasks.list(name="recurring", status=["pending", "running"]):
            task = self.tasks.get(info.id)
            if task is None or uptime() - task.sent >= older_than:
                if task:
                    task.cancelled = True
                self.app.tasks.cancel(info.id)
            self._copy_task(info)

    def copy_history(self):
        for name in JOBS:
            with suppress(UsageError):  # The job has yet to be restored.
                self._copy(name, self.app.history(name))

    def _copy_task(self, info):
        if info.cron and (task := self.tasks.get(info.id)):
            self._created[task.subject] = ms(info.created_at)
            self._copy(task.subject, info.attempts)

    def _copy(self, subject, entries):
        known = self.entries.setdefault(subject, {})
        known |= {(entry.status, entry.error, entry.started_at, entry.fence): entry for entry in entries}

    def read_ends(self):
        self.copy_history()
        for info in self.app.tasks.list():
            if task := self.tasks.get(info.id):
                task.status, task.lost = info.status, any(entry.status in STOPPED for entry in info.attempts)
                task.attempts = info.attempts
                self._copy_task(info)

    def histories(self):
        """By the job's name or the task's id."""
        jobs = {name: list(self.entries.get(name, {}).values()) for name in JOBS}
        tasks = self.tasks.items()
        return jobs | {id: [*task.attempts, *self.entries.get(task.subject, {}).values()] for id, task in tasks}

    def describe(self):
        """The copied history, for whoever reads the evidence."""
        return "".join(
            f"{subject}: tick {ms(one.scheduled_at)} {one.status} x{one.count}, attempt {one.attempt}, "
            f"at {ms(one.finished_at)}, {one.runner}, {one.error}\n"
            for subject, entries in self.entries.items()
            for one in sorted(entries.values(), key=lambda entry: entry.scheduled_at)
        )

    def accounts(self, erasures, logs):
        """The runners' logs stand in for any history that was erased before it was copied."""
        accounts = {}
        for job in self.app.status().jobs:
            periods = {period * 1000 for period in JOBS[job.name].periods if period}
            entries = self.entries[job.name].values()
            first = min(_oldest_tick(entry, entries, min(periods)) for entry in entries)
            accounts[job.name] = _account(entries, periods, first, job.skipped + job.missed)
            if job.running:  # The last kill cut it short, perhaps before its first mark, and nobody is left to say so.
                accounts[job.name].lost.add(ms(job.running.scheduled_at))
        for event in _events(logs) if erasures else ():
            if event.get("status") in STOPPED and event["job"] in accounts:
                accounts[event["job"]].lost.add(ms(datetime.fromisoformat(event["scheduled_at"])))
        period = RECURRING_PERIOD * 1000
        for task in self.tasks.values():
            entries = self.entries.get(task.subject, {}).values()
            life = task.sent, task.acknowledged + 2 * RECURRING_LIFE
            if entries and task.status and not any(erasure.touches(*life) for erasure in erasures):
                first = (self._created[task.subject] // period + 1) * period
                not_run = sum(entry.count for entry in entries if entry.status in NOT_RUN)
                accounts[task.subject] = _account(entries, {period}, first, not_run)
        return accounts


def _oldest_tick(entry, entries, period):
    """An entry of ticks that did not run grows until an attempt ends, so it can span a tick that was claimed."""
    attempted = {ms(one.scheduled_at) for one in entries if one.attempt}
    tick = ms(entry.scheduled_at)
    for _ in range(entry.count - 1):
        tick -= period
        while tick in attempted:
            tick -= period
    return tick


def _account(entries, periods, first, not_run):
    newest = max(ms(entry.scheduled_at) for entry in entries)
    return Account(periods, first, newest, not_run, {ms(one.scheduled_at) for one in entries if one.status in STOPPED})


def failures_that_outlived_a_loss(logs):
    for log in logs:
        for event in _events([log.rpartition("THE STORE HAS LOST DATA")[0]]):
            if event.get("event") == "failure":
                yield (
                    event["task_id"] or event["job"],
                    ms(datetime.fromisoformat(event["scheduled_at"])),
                    event["attempt"],
                )


def _events(logs):
    for line in "\n".join(logs).splitlines():
        with suppress(ValueError):  # Workers write plain text there too.
            if isinstance(event := json.loads(line), dict):
                yield event
