"""One fleet from start to verdict: warm up, inject the faults, let it calm down, judge."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from cronkit.errors import CronkitError
from tests.chaos import judge
from tests.chaos.backends import BACKENDS
from tests.chaos.catalog import CRASH_CODE, HEALTHY, JOBS, PACED, RETRIED
from tests.chaos.client import failures_that_outlived_a_loss
from tests.chaos.faults import KINDS, deal
from tests.chaos.marks import uptime
from tests.chaos.rig import PATIENCE, Rig

NAMES = {*JOBS, *RETRIED, *PACED}
LOOK_AHEAD = 25
"""A fault that has nowhere to strike yet waits, while those up to this far behind it go first."""


@dataclass
class Settings:
    store: str
    faults: int
    seed: int
    replicas: int = 4
    rate: float = 3
    """The most faults a second."""
    seconds: float = 900
    """After this, no more are injected."""
    only: tuple[str, ...] = ()
    sabotage: str | None = None


@dataclass
class Result:
    faults: Counter = field(default_factory=Counter)
    figures: Counter = field(default_factory=Counter)
    violations: list = field(default_factory=list)


class Campaign:
    def __init__(self, settings, folder):
        self._settings, self._folder, self._result = settings, folder, Result()
        self._boot_time = time.time() - uptime()

    def run(self):
        settings, folder = self._settings, self._folder
        folder.mkdir(parents=True)
        with (
            BACKENDS[settings.store](folder) as backend,
            Rig(backend, folder, settings.replicas, settings.seed, settings.sabotage) as self._rig,
        ):
            self._warm_up()
            began = uptime()
            self._inject()
            if not self._sabotage_has_shown():
                self._judge_the_rest(began, ended=uptime())
            attempts = self._rig.marks.attempts()
            self._result.violations += [*self._unsafe(attempts), *self._rig.violations]
        self._result.figures.update(
            {"runs judged": len(attempts), "runs that did not return": sum(not one.returned for one in attempts)}
        )
        return self._result

    def _wait(self, condition):
        """What has not come about in time is left for the judge to find."""
        deadline = uptime() + PATIENCE
        while uptime() < deadline:
            self._rig.replace_crashed_runners()
            with suppress(CronkitError):
                if condition():
                    return
            time.sleep(0.2)

    def _warm_up(self):
        rig = self._rig
        for replica in rig.replicas:
            replica.start()
        for replica in rig.replicas:
            rig.wait_until_up(replica)
        self._wait(lambda: self._sabotage_has_shown() or not any(judge.not_resumed(rig.marks.attempts(), JOBS, 0)))

    def _inject(self):
        settings, rig, chance = self._settings, self._rig, random.Random(self._settings.seed)
        kinds = deal(settings.store, settings.faults, chance, settings.only)
        # Each fault has dice of its own, so that a different timing does not change the ones after it.
        deck = [(name, random.Random(chance.random())) for name in kinds]
        deadline = uptime() + settings.seconds
        with ThreadPoolExecutor(64) as threads:
            client, faults = threads.submit(rig.client.run), []
            try:
                while deck and uptime() < deadline and not self._sabotage_has_shown():
                    turn_ends = uptime() + chance.uniform(0, 2 / settings.rate)
                    rig.replace_crashed_runners()
                    for name, dice in deck[:LOOK_AHEAD]:
                        if place := rig.reserve(name, chance):
                            deck.remove((name, dice))
                            faults.append(threads.submit(self._strike, name, dice, *place))
                            break
                    time.sleep(max(turn_ends - uptime(), 0))
                for fault in faults:
                    fault.result()
                self._wait(lambda: settings.sabotage or not judge.idle(rig.marks.attempts(), NAMES))
            finally:
                rig.client.stop()
            client.result()
        if deck and not settings.sabotage:
            rig.violate("too little ran", f"time ran out with {len(deck)} faults still to inject")

    def _strike(self, name, dice, target, where, release):
        self._rig.note(f"{name} begins: {where}")
        self._result.faults[name] += 1
        try:
            KINDS[name].inject(self._rig, target, dice)
        finally:
            self._rig.note(f"{name} ends: {where}")
            release()

    def _unsafe(self, attempts):
        yield from judge.overlaps(attempts, PACED)
        yield from judge.repeats(attempts, RETRIED)
        yield from judge.shared_processes(attempts)
        yield from judge.falling_fences(attempts)
        yield from judge.early_starts(attempts, self._boot_time)

    def _sabotage_has_shown(self):
        return self._settings.sabotage and any(self._unsafe(self._rig.marks.attempts()))

    def _is_calm(self, since):
        client = self._rig.client
        client.copy_history()
        client.cancel_recurring()
        is_stuck = any(judge.not_resumed(self._rig.marks.attempts(), JOBS, since))
        return not is_stuck and not client.app.tasks.count(status=["pending", "running"])

    def _untold(self, until):
        """Jobs go on failing after that, and the last kill leaves nobody to tell."""
        rig, figures = self._rig, self._result.figures
        failures = {run: at - self._boot_time for run, at in judge.failed_runs(rig.client.histories())}
        told = rig.marks.told()
        survivors = set(failures_that_outlived_a_loss(self._logs())) if rig.erasures else ()
        erased = {
            run for run in failures.keys() - told if judge.is_orphan_erased(run, failures[run], rig.erasures, survivors)
        }
        figures["failed runs judged"] = sum(at <= until for at in failures.values())
        figures["alerts erased with the store's data"] = len(erased)
        return list(judge.untold_failures(failures.items(), told | erased, until))

    def _logs(self):
        return [runner.log for replica in self._rig.replicas for runner in replica.runners]

    def _judge_the_rest(self, began, ended):
        rig, client, result = self._rig, self._rig.client, self._result
        self._wait(lambda: self._is_calm(ended))
        self._wait(lambda: client.read_ends() or not self._untold(ended))
        for replica in rig.replicas:
            replica.kill("all")
        client.read_ends()
        logs = self._logs()
        attempts, tasks, accounts = rig.marks.attempts(), client.tasks.values(), client.accounts(rig.erasures, logs)
        (self._folder / "accounts.txt").write_text(client.describe())
        healthy = {name: client.entries[name].values() for name in HEALTHY}
        result.violations += [
            *judge.failed_for_neighbours(healthy, [task for task in tasks if task.name != "crashing-task"], CRASH_CODE),
            *judge.unaccounted_ticks(attempts, accounts),
            *judge.unfinished_tasks(attempts, tasks, rig.erasures),
            *self._untold(ended),
            *judge.not_resumed(attempts, JOBS, ended),
            *judge.too_little(attempts, NAMES, result.faults.total(), began, ended),
        ]
        returned = {attempt.subject for attempt in attempts if attempt.returned}
        erased = [task for task in tasks if judge.is_erased(task, rig.erasures) and task.subject not in returned]
        result.figures.update(
            {
                "ticks skipped or missed": sum(account.not_run for account in accounts.values()),
                "tasks acknowledged": len(tasks),
                "tasks erased with the store's data": len(erased),
            }
        )
