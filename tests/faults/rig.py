"""A fleet with a view of its store, the jobs that most of these tests run, and the checks on what they wrote."""

import os
import textwrap
import time

import psutil
from msgspec.structs import replace

from cronkit import App, CronkitError
from cronkit.storage.rows import change, load, new_row
from cronkit.stores import Write
from tests.support import wait_until
from tests.support.fleet import Fleet

DATA_LOST = "THE STORE HAS LOST DATA"
STORE_DOWN = "Nothing starts until the store is back"
ROWS = "cronkit:{default}:rows"

_HELPERS = """
def work(ctx, seconds=600):
    \"""Write marks until the time is up or the test makes the file `release-NAME`, heeding no signal.\"""
    mark("start", ctx)
    end = time.monotonic() + seconds
    while time.monotonic() < end and not os.path.exists(f"release-{ctx.name}"):
        time.sleep(0.05)
        mark("work", ctx)
    mark("end", ctx)


def ticker(name="tick", schedule="@every 1s", **options):
    async def tick(ctx):
        mark("start", ctx)

    app.add_job(name, schedule, tick, **options)

"""


class Rig(Fleet):
    def __init__(self, folder, url):
        super().__init__(folder, url)
        self.app = App(url)

    def __exit__(self, *error):
        super().__exit__(*error)
        self.app.store.close()

    def write(self, source, module="jobs"):
        super().write(_HELPERS + textwrap.dedent(source), module)

    def release(self, name):
        (self.folder / f"release-{name}").touch()

    def job(self, name):
        """Its status, or None while that cannot be read."""
        try:
            return next(iter(self.app.status(name).jobs), None)
        except CronkitError:
            return None

    def trigger(self, name):
        wait_until(lambda: self.job(name), 30)
        self.app.trigger(name)

    def wait_for_runners(self, count):
        def live():
            try:
                return len(self.app.status().runners) == count
            except CronkitError:
                return False

        wait_until(live, 60)

    def wait_for_result(self, name, timeout=30):
        return wait_until(lambda: (job := self.job(name)) and job.last_run, timeout)

    def next_start(self, name="tick", timeout=30, **equal):
        """The first start from now on."""
        count = len(self.marks("start", name=name, **equal))
        return self.wait_for(count + 1, "start", timeout, name=name, **equal)[count]

    def row(self, key):
        return self.app.store.read([key])[1][0]

    def record(self, key):
        return load(self.row(key)).record

    def edit(self, key, **fields):
        """Change a record that no runner is working on."""
        stored = load(self.row(key))
        assert not self.app.store.swap([change(key, stored.row, replace(stored.record, **fields)).write])[1]

    def damage(self, key):
        def swap():
            old = self.row(key)
            return not self.app.store.swap([Write(key, old, new_row(key, b"\xc1 garbage", old.labels))])[1]

        wait_until(swap)

    def assert_once_and_in_turn(self, name="tick"):
        """No attempt twice, and none wrote after a later one had begun."""
        starts = [(mark.tick, mark.attempt) for mark in self.marks("start", name=name)]
        fences = [mark.fence for mark in self.marks(name=name)]
        assert starts and len(starts) == len(set(starts))
        assert fences == sorted(fences)

    def assert_every_tick_accounted_for(self, name="tick"):
        """For a job that ticks each second, once its runners have stopped."""
        history, record = self.app.history(name), self.record(f"job:{name}")
        ran = {entry.scheduled_at for entry in history if entry.attempt}
        first = min(entry.scheduled_at.timestamp() - entry.count + 1 for entry in history)
        assert len(ran) + record.skipped + record.missed + len(record.due_ticks) == record.last_tick / 1000 - first + 1

    def stop_all(self):
        running = [runner for runner in self.runners if runner.process.poll() is None]
        for runner in running:
            runner.process.terminate()
        assert [runner.process.wait(40) for runner in running] == [0] * len(running)


def assert_asleep(*runners, seconds=1.5, share=0.08):
    """A busy loop takes all the CPU that it can get, even on a loaded machine."""
    processes = [psutil.Process(runner.process.pid) for runner in runners]
    before = [sum(process.cpu_times()[:2]) for process in processes]
    time.sleep(seconds)
    used = [sum(process.cpu_times()[:2]) - start for process, start in zip(processes, before, strict=True)]
    assert max(used) < seconds * share


def on_path(folder):
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
