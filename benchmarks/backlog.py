"""Whether anything grows with the number of pending tasks."""

import statistics
import time
from functools import partial

from benchmarks.sites import COMMAND, TARGET, TrialOn, milliseconds, unique
from cronkit.client.tasks.args import MOST_BYTES
from cronkit.client.tasks.options import MOST_TAG_VALUES

_SECONDS_WATCHED = 4


def _wait_for(app, name, count):
    deadline = time.time() + 300
    while app.tasks.count(status="ok", name=name) < count:
        if time.time() > deadline:
            raise RuntimeError(f"The runner did not complete {count} tasks")
        time.sleep(0.02)


def runner(site, count):
    """The name, value and unit of each figure for one runner, beside whatever is pending."""
    tasks, ids = site.app.tasks, []
    site.ten_to_prune()  # The first write creates the tables.
    tasks.prune()
    took = milliseconds(lambda: ids.extend(tasks.add_many([{"name": "now", "args": {"text": "hi"}}] * count)))
    yield "`add_many`", count / took * 1000, "a second"
    with TrialOn(site.url, site.jobs, "ticking") as trial:
        trial.launch([COMMAND, "run", TARGET])
        _wait_for(site.app, "now", count)
        ended = time.time()
        began = tasks.get(ids[0]).attempts[0].started_at.timestamp()
        yield "Tasks completed by one runner", count / (ended - began), "a second"
        time.sleep(_SECONDS_WATCHED)
        yield "A job's lateness", statistics.median(t % 1 * 1000 for t in trial.starts()[0] if t > ended), "ms"
        yield "The runner's memory (PSS)", trial.megabytes(), "MB"
        for number in range(15):
            time.sleep(0.05 + number / 300)  # Out of step with a runner that polls.
            tasks.add("timed", args={"sent": time.time()})
        _wait_for(site.app, "timed", 15)
        delay = statistics.median(task.result for task in tasks.list(name="timed"))
        yield "From calling `add` until the task starts", delay * 1000, "ms"
    yield "`prune`", count / milliseconds(tasks.prune) * 1000, "a second"


CALLS = {
    "`status`": lambda site: site.app.status,
    "`get`": lambda site: partial(site.app.tasks.get, site.task()),
    "`cancel` of ten by tag": lambda site: partial(site.app.tasks.cancel, tags={"user": site.tag_of_ten()}),
}


def longest_command(redis):
    """The most milliseconds that one command has held the server since this was last asked."""
    with redis.client() as client:
        client.config_set("slowlog-max-len", 10**6)
        longest = max((entry["duration"] for entry in client.slowlog_get(-1)), default=0)
        client.slowlog_reset()
    return longest / 1000


def largest_input(site):
    """Put tasks at each limit through their whole life. Yields after each step, with its name."""
    tasks = site.app.tasks
    kinds = {
        "the largest arguments": [{"args": {"text": "x" * (MOST_BYTES - 20)}, "key": unique()} for _ in range(200)],
        "the most tags": [{"tags": {"user": [unique() for _ in range(MOST_TAG_VALUES)]}} for _ in range(1000)],
    }
    for kind, options in kinds.items():
        items = [{"name": "now", **one} for one in options]
        tasks.add_many(items)
        yield f"adding tasks with {kind}"
        list(tasks.list(name="now"))
        site.app.run_due()
        yield f"listing and running tasks with {kind}"
        tasks.add_many(items)
        tasks.add_many(item | {"args": {}} for item in items)
        tasks.cancel(name="now")
        tasks.prune()
        yield f"replacing, cancelling and pruning tasks with {kind}"
