import io

import pytest


def test_a_task_from_add_to_prune(cronkit, world):
    added = cronkit("tasks", "add", "mail", "--args", '{"to": "Zoë"}', "--key", "k", "--tag", "u=1", "--tag", "u=a=b")
    task_id = added.out.strip()
    assert "No live runner" in added.err
    shown = cronkit("tasks", "show", "--name", "mail", "--key", "k", "--json").json
    assert (shown["id"], shown["args"], shown["tags"]) == (task_id, {"to": "Zoë"}, {"u": ["1", "a=b"]})
    world.attempt(task_id, "failed", error="ValueError: bounced")
    assert "ValueError: bounced" in cronkit("tasks", "list", "--status", "failed").out
    assert f"cronkit tasks retry {task_id}" in cronkit("tasks", "show", task_id).out
    assert cronkit("tasks", "retry", task_id, "--json").json == {"retried": True}
    assert cronkit("tasks", "cancel", "--tag", "u=1", "--reason", "closed").out == "Cancelled 1 task.\n"
    assert cronkit("tasks", "prune", "--older-than", "1d", "--json").json == {"pruned": 0}
    assert cronkit("tasks", "prune", "--status", "cancelled").out == "Deleted 1 finished task.\n"
    assert cronkit("tasks", "list", "--json").json == []


def test_add_reads_standard_input_and_a_local_time(cronkit, world, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO('{"n": 1}'))
    added = cronkit("tasks", "add", "a", "--args", "-", "--at", "2090-01-01 09:00", "--tz", "Asia/Tokyo", "--json")
    task = world.app.tasks.get(added.json["id"])
    assert (task.args, task.next_run_at.isoformat()) == ({"n": 1}, "2090-01-01T00:00:00+00:00")


def test_list_says_when_there_is_more(cronkit, world):
    world.app.tasks.add_many([{"name": "a"}] * 101)
    some, everything = cronkit("tasks", "list", "--json"), cronkit("tasks", "list", "--json", "--limit", "0")
    assert (len(some.json), len(everything.json), everything.err) == (100, 101, "")
    assert "first 100" in some.err


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["add", "a", "--args", "{"], "not JSON"),
        (["add", "a", "--args", '{"v": NaN}'], "not JSON"),
        (["add", "a", "--args", "[" * 100_000], "not JSON"),
        (["add", "a", "--args", "[1]"], "mapping"),
        (["add", "a", "--tag", "user"], "NAME=VALUE"),
        (["add", "a", "--delay", "1h", "--cron", "@daily"], "only one"),
        (["cancel"], "empty filter"),
        (["cancel", "nonsense"], "no task"),
        (["show", "nonsense"], "no task"),
        (["show"], "Give a task's id"),
        (["retry", "nonsense"], "no task"),
        (["prune", "--status", "pending"], "Use one of"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_input_is_one_line_and_stores_nothing(cronkit, tmp_path, args, cause):
    code, out, err = cronkit("tasks", *args)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert cause in err
    assert not list(tmp_path.iterdir())
