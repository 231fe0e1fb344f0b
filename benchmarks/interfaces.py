"""Every call, command and page. Each entry prepares a site, and returns what is to be timed."""

import asyncio
import json
import subprocess
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from functools import partial
from operator import attrgetter
from urllib.request import ProxyHandler, build_opener

from benchmarks.sites import COMMAND, JOB, TARGET
from benchmarks.trial import SUBJECTS, usual_environment

_CRON = "0 9 * * 1-5"
_LATER = {"name": "later", "delay": "1d"}

# The method is the first word. Its keyword arguments come from the function.
_RUNNING_CALLS = {"run_due of ten tasks": lambda site: site.ten_due() or {}}
_CALLS = {
    "status": lambda site: {},
    "status of one job": lambda site: {"job": JOB},
    "status of 10 jobs": lambda site: {"limit": 10},
    "survey": lambda site: {},
    "history": lambda site: {"job": JOB},
    "logs": lambda site: {"job": JOB},
    "health": lambda site: {},
    "now": lambda site: {},
    "next": lambda site: {"expr": _CRON},
    "check": lambda site: {},
    "last_sync": lambda site: {},
    "pause": lambda site: {"job": site.job(paused=False)},
    "resume": lambda site: {"job": site.job(paused=True)},
    "abort": lambda site: {"job": site.running_job()},
    "trigger": lambda site: {"job": JOB},
    "tasks.add": lambda site: _LATER,
    "tasks.add that replaces by key": lambda site: _LATER | {"key": site.key()},
    "tasks.add_many of 20": lambda site: {"tasks": [_LATER] * 20},
    "tasks.get": lambda site: {"id": site.task()},
    "tasks.get by key": lambda site: {"name": "later", "key": site.key()},
    "tasks.list of ten by tag": lambda site: {"tags": {"user": "U1"}},
    "tasks.page": lambda site: {},
    "tasks.count": lambda site: {},
    "tasks.count by tag and status": lambda site: {"tags": {"user": "U1"}, "status": "pending"},
    "tasks.cancel": lambda site: {"id": site.task()},
    "tasks.cancel by key": lambda site: {"key": site.key()},
    "tasks.cancel of ten by tag": lambda site: {"tags": {"user": site.tag_of_ten()}},
    "tasks.retry": lambda site: {"id": site.cancelled_task()},
    "tasks.prune of ten": lambda site: {"status": site.ten_to_prune()},
}
_RUNNING_COMMANDS = {"run --once, of ten tasks": lambda site: site.ten_due() or ["run", TARGET, "--once"]}
_COMMANDS = {
    "status": lambda site: ["status"],
    "status --json": lambda site: ["status", "--json"],
    "status JOB": lambda site: ["status", JOB],
    "history": lambda site: ["history", JOB],
    "logs": lambda site: ["logs", JOB],
    "health": lambda site: ["health"],
    "next": lambda site: ["next", _CRON],
    "check": lambda site: ["check", TARGET],
    "pause": lambda site: ["pause", site.job(paused=False)],
    "resume": lambda site: ["resume", site.job(paused=True)],
    "abort": lambda site: ["abort", site.running_job()],
    "trigger": lambda site: ["trigger", JOB],
    "tasks add": lambda site: ["tasks", "add", "later", "--delay", "1d"],
    "tasks list": lambda site: ["tasks", "list"],
    "tasks show": lambda site: ["tasks", "show", site.task()],
    "tasks cancel": lambda site: ["tasks", "cancel", "--tag", f"user={site.tag_of_ten()}"],
    "tasks retry": lambda site: ["tasks", "retry", site.cancelled_task()],
    "tasks prune": lambda site: ["tasks", "prune", "--status", site.ten_to_prune()],
}
_PAGES = {
    "jobs": lambda site: "",
    "jobs, searched": lambda site: f"?search={JOB}",
    "a job": lambda site: f"job?name={JOB}",
    "tasks": lambda site: "tasks",
    "tasks, by tag": lambda site: "tasks?tag=user=U1",
    "a task": lambda site: f"task?id={site.task()}",
    "runners": lambda site: "runners",
}


def _call(method, arguments):
    result = method(**arguments)
    return list(result) if isinstance(result, Iterator) else result


async def _await(method, arguments):
    result = method(**arguments)
    return [item async for item in result] if isinstance(result, AsyncIterator) else await result


def calls(loop: asyncio.Runner, *, running):
    """`running` picks those that run jobs, which must come before a site pretends to have a runner."""
    for name, prepare in (_RUNNING_CALLS if running else _CALLS).items():
        find = attrgetter(name.split()[0])

        def plain(site, find=find, prepare=prepare):
            return partial(_call, find(site.app), prepare(site))

        def awaited(site, find=find, prepare=prepare):
            return partial(loop.run, _await(find(site.app.aio), prepare(site)))

        yield f"app.{name}", plain
        yield f"app.aio.{name}", awaited


def embedded(site):
    def start_run_and_stop():
        with site.app.running():
            site.app.trigger(JOB, wait=True)

    return start_run_and_stop


def _environment(site):
    workload = {"url": site.url, "jobs": site.jobs, "tasks": 0, "due": None, "variant": ""}
    own = {"CRONKIT_URL": site.url, "WORKLOAD": json.dumps(workload), "REPLICA": "0", "PYTHONPATH": str(SUBJECTS)}
    return usual_environment() | own


def _run(site, folder, words):
    done = subprocess.run([COMMAND, *words], cwd=folder, env=_environment(site), capture_output=True, text=True)
    if done.returncode and words != ["health"]:  # Without a runner, its answer is no.
        raise RuntimeError(f"cronkit {' '.join(words)} failed:\n{done.stderr}")


def commands(folder, *, running):
    for name, words in (_RUNNING_COMMANDS if running else _COMMANDS).items():
        yield f"cronkit {name}", lambda site, words=words: partial(_run, site, folder, words(site))


@contextmanager
def dashboard(site):
    """The address of `cronkit dashboard`."""
    command = [COMMAND, "dashboard", "--port", "0"]
    with subprocess.Popen(command, env=_environment(site), stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.kill()


def pages(addresses):
    browser = build_opener(ProxyHandler({}))

    def fetch(url):
        with browser.open(url) as response:
            response.read()

    for name, path in _PAGES.items():
        yield f"Dashboard: {name}", lambda site, path=path: partial(fetch, addresses[site] + path(site))
