"""Workers and their children that die at an awkward moment."""

import sys

import psutil
import pytest

from tests.support import wait_until
from tests.support.fleet import CRONKIT

DIES_DURING_A_CLAIM = """
import sys, time
from cronkit.cli import main
from cronkit.runner.scheduling import due_jobs, due_tasks
from cronkit.runner.processes.pool import WorkerPool

pools, spared = [], set()
gives_own, make_claim = WorkerPool.gives_own, due_tasks.make_claim
WorkerPool.gives_own = lambda pool, placement: pools.append(pool) or gives_own(pool, placement)

def kill_workers_first(stored, spec, *rest):
    if spec.name not in spared and pools:
        spared.add(spec.name)
        for worker in pools[0].workers:
            worker.kill()
    return make_claim(stored, spec, *rest)

due_tasks.make_claim = due_jobs.make_claim = kill_workers_first
sys.argv[1:] = ["run", "jobs:app"]
main()
"""

ADOPTS_ORPHANS = "import ctypes, os, sys; ctypes.CDLL(None).prctl(36, 1, 0, 0, 0); os.execv(sys.argv[1], sys.argv[1:])"


def test_a_claim_whose_worker_died_meanwhile_is_handed_back(fleet):
    fleet.write("""
        @cron("job", "@manual")
        def job(ctx):
            mark("job", ctx)

        @app.task("task")
        def task(ctx):
            mark("task", ctx)
    """)
    fleet.app.tasks.add("task")
    fleet.spawn([sys.executable, "-c", DIES_DURING_A_CLAIM])
    assert fleet.wait_for(1, "task", timeout=20)[0].attempt == 1
    wait_until(lambda: fleet.app.status().jobs)
    fleet.trigger("job")
    assert fleet.wait_for(1, "job", timeout=20)[0].attempt == 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs PR_SET_CHILD_SUBREAPER")
def test_a_runner_that_inherits_orphans_as_pid_1_does_leaves_no_zombies(fleet):
    fleet.write("""
        import subprocess

        @cron("shell", "@every 1s")
        def shell():
            mark("orphan", orphan=int(subprocess.check_output("sleep 0.1 & echo $!", shell=True)))
    """)
    fleet.spawn([sys.executable, "-c", ADOPTS_ORPHANS, CRONKIT, "run", "jobs:app"])
    orphan = fleet.wait_for(1, "orphan")[0].orphan
    wait_until(lambda: not psutil.pid_exists(orphan), 10)
