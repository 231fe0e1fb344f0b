"""A store that answers, but too slowly for the leases."""

import time

JOBS = """
app.on("startup")(lambda: mark("imported"))
for number in range(3):
    app.add_job(f"short{number}", "@every 1s", lambda ctx: work(ctx, 3), lease=1)
app.task("task", lease=1)(lambda ctx: work(ctx, 3))
ticker("long", lease=30)
"""


def test_a_runner_stops_claiming_what_it_cannot_renew_and_resumes_by_itself(fleet, proxy):
    fleet.write(JOBS)
    runner = fleet.start("--url", proxy.url)
    fleet.wait_for(1, "start", name="short0")
    proxy.delay(0.25)
    task = fleet.app.tasks.add("task")
    runner.wait_for_log("could not be renewed")
    for _ in range(3):
        fleet.next_start("long")

    starts, imports = len(fleet.marks("start", name="short0")), len(fleet.marks("imported"))
    since = time.time()
    while time.time() < since + 8:
        fleet.next_start("long")
    assert (len(fleet.marks("start", name="short0")), len(fleet.marks("imported"))) == (starts, imports)
    assert runner.log.count("too slow for a lease of 1s") == 1

    proxy.heal()
    fleet.next_start("short0", timeout=10)
    fleet.wait_for(1, "end", name="task")
    assert fleet.app.tasks.get(task).status in ("running", "ok")


def test_a_claim_that_outlasts_its_lease_kills_no_worker(fleet, proxy):
    fleet.write("ticker(lease=1)")
    runner = fleet.start("--url", proxy.url)
    fleet.next_start()
    proxy.delay(0.6)
    runner.wait_for_log("was handed back unstarted")
    proxy.heal()
    fleet.next_start()
    assert len({one.pid for one in fleet.marks("start")}) == 1


def test_results_are_stored_however_many_jobs_are_put_off(fleet, proxy):
    fleet.write("""
        for number in range(1000):
            ticker(f"short{number}", "@every 2s", lease=1)
        app.add_job("long", "@manual", work, lease=60)
    """)
    runner = fleet.start("--url", proxy.url)
    fleet.trigger("long")
    fleet.wait_for(1, "start", name="long")
    proxy.delay(0.35)
    runner.wait_for_log("too slow for a lease of 1s", 30)
    fleet.release("long")
    assert fleet.wait_for_result("long", 15).status == "ok"


def test_running_once_ends_with_an_error_and_leaves_the_work_due(fleet, proxy):
    fleet.write("app.task('task', lease=1)(lambda ctx: work(ctx, 0))")
    task = fleet.app.tasks.add("task")
    proxy.delay(0.4)
    slow = fleet.cli("run", "jobs", "--once", "--url", proxy.url)
    assert slow.returncode == 1
    assert "too slow for a lease of 1s" in slow.stderr
    assert (fleet.app.tasks.get(task).status, fleet.marks("start")) == ("pending", [])
    assert fleet.cli("run", "jobs", "--once").returncode == 0
    assert fleet.app.tasks.get(task).status == "ok"
