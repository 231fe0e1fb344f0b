import asyncio
import inspect
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pendulum
import pytest

from cronkit import App, StoreUnavailable, UsageError
from cronkit.storage import adding
from cronkit.storage.layout import TASK, log_key
from cronkit.storage.notices import Notice
from cronkit.storage.rows import load_as, new_row
from cronkit.stores import BATCH_BYTES, Write


def test_a_task_reads_back_as_it_was_added(app):
    args = {"user": "Zoë", "n": [1, 2.5, None, True, 10**30]}
    task_id = app.tasks.add("remind", args=args, delay="10m", key="k", tags={"user": "U1", "team": ["a", "b"]})
    task = app.tasks.get(task_id)
    assert (task.status, task.args, task.tags) == ("pending", args, {"user": "U1", "team": ["a", "b"]})
    assert task.next_run_at - task.created_at == timedelta(minutes=10)
    assert app.tasks.get("remind", "k").id == app.tasks.get(name="remind", key="k").id == task_id


def test_times_and_schedules(app):
    at = pendulum.datetime(2090, 6, 1, 9, 0, 0, 123000, tz="Europe/Paris")
    assert app.tasks.get(app.tasks.add("a", at=at)).next_run_at == datetime(2090, 6, 1, 7, 0, 0, 123000, UTC)
    recurring = app.tasks.get(app.tasks.add("a", cron="0 9 * * *", tz="Asia/Tokyo"))
    assert (recurring.cron, recurring.next_run_at.hour) == ("0 9 * * *", 0)


def test_runners_are_told(app):
    app.tasks.add("first")
    cursor, _ = app.store.listen(None, 0)
    app.tasks.add("remind", at=datetime.fromtimestamp(4e9, UTC))
    assert load_as(Notice, app.store.listen(cursor, 5)[1][0]).due == {"remind": 4e12}


def test_tasks_due_together_are_listed_in_the_order_they_were_added(app):
    ids = app.tasks.add_many({"name": "a", "args": {"n": n}} for n in range(1100))
    ids.append(app.tasks.add("a"))
    assert [task.id for task in app.tasks.list()] == ids == sorted(ids)


def test_large_tasks_are_split_over_swaps(app):
    assert len(app.tasks.add_many([{"name": "a", "args": {"text": "x" * 250_000}}] * 20)) == app.tasks.count() == 20


def test_no_swap_moves_much_data_or_many_labels(app, monkeypatch):
    swap, sizes, labels = app.store.swap, [], []

    def measured_swap(writes, **options):
        rows = [row for write in writes for row in (write.old, write.new) if row]
        sizes.append(sum(len(row.body) for row in rows))
        labels.append(sum(len(row.labels) for row in rows))
        return swap(writes, **options)

    items = [{"name": "a", "key": str(n)} for n in range(20)]
    ids = app.tasks.add_many(item | {"args": {"text": "x" * 250_000}} for item in items)
    for task_id in ids:
        app.store.swap([Write(key := log_key(TASK + task_id), None, new_row(key, b"x" * 250_000))])
    monkeypatch.setattr(app.store, "swap", measured_swap)
    assert app.tasks.add_many(items) == ids
    assert [task.args for task in app.tasks.list()] == [{}] * 20
    assert app.tasks.cancel(name="a") == app.tasks.prune() == 20
    assert not any(app.store.read([log_key(TASK + task_id) for task_id in ids])[1])
    app.tasks.add_many([{"name": "a", "tags": {"n": [*map(str, range(32))]}}] * 200)
    assert max(sizes) < 1.2 * BATCH_BYTES
    assert max(labels) < 2500


def test_a_key_replaces_or_keeps(app):
    first = app.tasks.add("a", args={"v": 1}, key="k", tags={"v": "1"})
    assert app.tasks.add("a", args={"v": 2}, key="k", delay="1h", tags={"v": "2"}) == first
    assert app.tasks.add("a", args={"v": 3}, key="k", if_exists="keep") == first
    assert app.tasks.get(first).args == {"v": 2}
    assert [app.tasks.count(tags={"v": v}) for v in "12"] == [0, 1]
    assert app.tasks.add("b", key="k") != first


def test_a_running_attempt_finishes_before_its_replacement(app, world):
    task_id = app.tasks.add("a", key="k")
    world.start(task_id)
    assert app.tasks.add("a", key="k", delay="1h") == task_id
    assert app.tasks.get(task_id).status == "running"
    world.finish(task_id)
    assert app.tasks.get(task_id).status == "pending"


def test_an_unchanged_recurring_task_is_not_written(app, world):
    task_id = app.tasks.add("a", key="k", cron="@hourly")
    before = world.stored(task_id).row
    app.tasks.add("a", key="k", cron="@hourly")
    assert world.stored(task_id).row == before


def test_an_add_starts_over_if_the_task_finishes_under_it(app, world, monkeypatch):
    first = app.tasks.add("a", key="k")
    world.start(first)
    follow = adding.follow

    def follow_then_finish(store, keys):
        monkeypatch.undo()
        found = follow(store, keys)
        world.finish(first)
        return found

    monkeypatch.setattr(adding, "follow", follow_then_finish)
    second = app.tasks.add("a", key="k", delay=0)
    assert (app.tasks.get(first).status, app.tasks.get(second).status) == ("ok", "pending")
    assert app.tasks.get("a", "k").id == second


def test_repeated_keys_in_a_batch_act_as_consecutive_adds(app):
    options = [{"key": "k"}, {}, {"key": "k"}, {"key": "k", "if_exists": "keep"}]
    ids = app.tasks.add_many({"name": "a", "args": {"v": v}, **more} for v, more in enumerate(options))
    assert ids[0] == ids[2] == ids[3] != ids[1]
    assert app.tasks.get(ids[0]).args == {"v": 2}


def test_racing_adds_make_one_task_for_each_key(app):
    batch = [{"name": "a", "key": f"k{n}"} for n in range(300)]
    with ThreadPoolExecutor(4) as pool:
        assert len({tuple(ids) for ids in pool.map(app.tasks.add_many, [batch] * 4)}) == 1
    assert app.tasks.count() == 300


def test_one_bad_item_stores_nothing(app):
    with pytest.raises(UsageError, match=r"item 600\. Task 'a': args\['when'\]"):
        app.tasks.add_many([{"name": "a"}] * 600 + [{"name": "a", "args": {"when": datetime.now(UTC)}}])
    assert app.tasks.count() == 0


def test_a_retried_run_gets_its_tasks_back(app, world):
    def attempt(run_id, delay):
        calls = Counter()
        return [app.tasks.add_within_run(run_id, calls, "a", {"args": {"v": v}, "delay": delay}) for v in (1, 1, 2)]

    first = attempt("run", 0)
    world.attempt(first[0])
    assert attempt("run", 5) == first
    assert app.tasks.count() == 3
    assert not set(attempt("another run", 0)) & set(first)


def test_a_retried_run_does_not_repeat_a_task_that_it_replaced(app, world):
    task_id = app.tasks.add("a", key="k", delay="1h")
    assert app.tasks.add_within_run("run", Counter(), "a", {"key": "k"}) == task_id
    world.attempt(task_id)
    assert app.tasks.add_within_run("run", Counter(), "a", {"key": "k"}) == task_id
    assert app.tasks.count() == 1


def test_the_pointers_of_replacing_calls_do_not_pile_up(app, monkeypatch):
    monkeypatch.setattr(adding, "KEPT_FOR", 0)
    for run in range(5):
        app.tasks.add_within_run(str(run), Counter(), "a", {"key": "k"})
    assert len(app.store.scan(adding.UNOWNED_ORIGINS).rows) == 1


def test_repeating_a_call_whose_reply_was_lost_adds_no_copy(app, monkeypatch):
    swap, calls = app.store.swap, Counter()

    def swap_and_lose_the_reply(*args, **options):
        monkeypatch.undo()
        swap(*args, **options)
        raise StoreUnavailable("timed out")

    monkeypatch.setattr(app.store, "swap", swap_and_lose_the_reply)
    with pytest.raises(StoreUnavailable):
        app.tasks.add_within_run("run", calls, "a", {})
    app.tasks.add_within_run("run", calls, "a", {})
    assert app.tasks.count() == 1


def test_async_twins(app):
    async def use():
        ids = await app.aio.tasks.add_many([{"name": "a"}] * 501)
        assert [task.id async for task in app.aio.tasks.list(name="a")] == ids
        assert (await app.aio.status()).tasks[0].pending == 501

    asyncio.run(use())
    calls = {name for name, _ in inspect.getmembers(type(app.tasks), inspect.isfunction) if name[0] != "_"}
    assert calls - vars(app.aio.tasks).keys() == {"add_within_run"}


def test_a_real_runner_completes_a_task_and_its_follow_up(app):
    @app.task("count")
    def count(ctx, n: int):
        if n:
            ctx.add_task(args={"n": n - 1}, delay="1h")
        return n

    task_id = app.tasks.add(count.with_args(1), tags={"user": "U1"})
    assert asyncio.run(app.aio.run_due()) == asyncio.run(app.aio.last_sync())
    assert app.tasks.get(task_id).result == 1
    assert [task.args for task in app.tasks.list(status="pending", tags={"user": "U1"})] == [{"n": 0}]


def test_the_twin_of_start_runs_async_handlers_on_the_callers_loop():
    app = App("memory://")

    async def main():
        ran = asyncio.get_running_loop().create_future()

        @app.task("note")
        async def note():
            ran.set_result(asyncio.get_running_loop())

        await app.aio.tasks.add("note")
        await app.aio.start()
        try:
            assert await asyncio.wait_for(ran, 30) is asyncio.get_running_loop()
        finally:
            await app.aio.stop()

    asyncio.run(main())


def test_a_function_in_place_of_a_name_points_to_with_args():
    with pytest.raises(UsageError, match="with_args"):
        App("memory://").tasks.add(print)
