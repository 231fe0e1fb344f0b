import pytest

from cronkit import NotFound, UsageError
from cronkit.durations import HOUR
from cronkit.storage import retrying
from cronkit.storage.layout import unique_key


def ids(tasks):
    return [task.id for task in tasks]


def test_filters_are_anded(app, world):
    done = app.tasks.add("mail", tags={"user": "U1"})
    world.attempt(done, result=b'{"sent": true}')
    mail = app.tasks.add("mail", tags={"user": ["U1", "U2"]})
    other = app.tasks.add("mail:bulk", tags={"user": "U1", "kind": "x"})
    for wanted, expected in [
        ({}, {done, mail, other}),
        ({"name": "mail"}, {done, mail}),
        ({"status": "pending"}, {mail, other}),
        ({"status": ["ok", "failed"]}, {done}),
        ({"tags": {"user": "U1"}}, {done, mail, other}),
        ({"tags": {"user": ["U1", "U2"]}}, {mail}),
        ({"tags": {"user": "U1", "kind": "x"}}, {other}),
        ({"tags": {"user": "U1"}, "name": "mail", "status": "pending"}, {mail}),
        ({"tags": {"user": "nobody"}}, set()),
    ]:
        assert set(ids(app.tasks.list(**wanted))) == expected
        assert app.tasks.count(**wanted) == len(expected)
    assert app.tasks.get(done).result == {"sent": True}
    with pytest.raises(UsageError, match="Did you mean 'cancelled'"):
        app.tasks.list(status="canceled")


@pytest.mark.parametrize("wanted", [{}, {"name": "b"}, {"tags": {"all": "yes"}}])
def test_pages_add_up_to_the_list(app, wanted):
    app.tasks.add_many(
        {"name": "abc"[n % 3], "delay": n % 4, "tags": {"all": "yes", "n": str(n % 2)}} for n in range(30)
    )
    app.tasks.cancel(tags={"n": "1"})
    pages = [app.tasks.page(**wanted, limit=4)]
    while pages[-1].cursor:
        pages.append(app.tasks.page(**wanted, limit=4, cursor=pages[-1].cursor))
    paged = ids(task for page in pages for task in page.tasks)
    assert paged == ids(app.tasks.list(**wanted))
    assert len(set(paged)) == app.tasks.count(**wanted)
    with pytest.raises(UsageError, match="same filters"):
        app.tasks.page(status="ok", cursor=pages[0].cursor)


def test_a_backlog_adds_nothing_to_what_is_read(app, monkeypatch):
    app.tasks.add_many({"name": "a", "tags": {"all": "yes", "user": f"U{n // 10}"}} for n in range(1500))
    scan, scanned = app.store.scan, []

    def counting_scan(*args, **options):
        page = scan(*args, **options)
        scanned.extend(page.rows)
        return page

    monkeypatch.setattr(app.store, "scan", counting_scan)
    assert app.status().tasks[0].pending == app.tasks.count(status="pending", name="a") == 1500
    assert app.tasks.cancel(name="a", tags={"all": "yes", "user": "U7"}) == 10
    assert app.tasks.count(status="cancelled", tags={"all": "yes"}) == 10
    assert len(scanned) == 20
    next(app.tasks.list())
    assert len(scanned) == 520


def test_cancel_stores_its_reason_and_aborts_what_runs(app, world):
    done, running, *waiting = app.tasks.add_many([{"name": "a"}] * 700)
    other = app.tasks.add("b")
    world.attempt(done)
    world.start(running)
    assert app.tasks.cancel(name="a", reason="account closed") == 699
    assert app.tasks.cancel(name="a") == 0
    assert app.tasks.get(running).running.aborting == app.tasks.get(waiting[-1]).cancel_reason == "account closed"
    world.finish(running, "aborted")
    assert [app.tasks.get(one).status for one in (done, running, other)] == ["ok", "cancelled", "pending"]


def test_cancel_by_id_or_key_honours_the_other_filters(app):
    first, _, _ = (app.tasks.add(name, key="k") for name in "abc")
    assert app.tasks.cancel(first, name="b") == app.tasks.cancel(first, key="x") == app.tasks.cancel("nonsense") == 0
    assert app.tasks.cancel(name="a", key="k") == 1
    assert app.tasks.cancel(key="k") == 2
    for empty in ({}, {"tags": {}}, {"tags": {"user": []}}, {"tags": {"user": None}}, {"name": ""}, {"id": ""}):
        with pytest.raises(UsageError):
            app.tasks.cancel(**empty)


def test_a_damaged_task_is_logged_and_passed_over(app, world, caplog):
    broken, sound = app.tasks.add_many([{"name": "a"}] * 2)
    world.damage(broken)
    assert ids(app.tasks.list()) == [sound]
    assert app.tasks.cancel(name="a") == 1
    assert broken in caplog.text


def test_retry(app, world):
    task_id = app.tasks.add("a")
    assert not app.tasks.retry(task_id)
    world.attempt(task_id, "failed", error="boom", backoff=(HOUR,))
    assert app.tasks.retry(task_id)
    world.attempt(task_id, "failed", error="boom again", backoff=(HOUR,))
    assert (app.tasks.get(task_id).status, app.tasks.get(task_id).error) == ("failed", "boom again")
    assert app.tasks.retry(task_id)
    world.attempt(task_id)
    assert [one.status for one in app.tasks.get(task_id).attempts] == ["failed", "failed", "ok"]
    with pytest.raises(UsageError, match="succeeded"):
        app.tasks.retry(task_id)
    with pytest.raises(NotFound):
        app.tasks.retry("0" * 24)


def test_retry_takes_the_key_back_only_if_it_is_free(app, world):
    first = app.tasks.add("a", key="k")
    world.attempt(first, "failed")
    second = app.tasks.add("a", key="k")
    with pytest.raises(UsageError, match=second):
        app.tasks.retry(first)
    app.tasks.cancel(second)
    assert app.tasks.retry(first)
    assert app.tasks.add("a", key="k") == first


def test_a_retry_that_races_an_add_loses(app, world, monkeypatch):
    first = app.tasks.add("a", key="k")
    world.attempt(first, "failed")
    follow = retrying.follow

    def follow_then_add(store, keys):
        monkeypatch.undo()
        found = follow(store, keys)
        app.tasks.add("a", key="k")
        return found

    monkeypatch.setattr(retrying, "follow", follow_then_add)
    with pytest.raises(UsageError, match="has its key"):
        app.tasks.retry(first)
    assert app.tasks.count(status="pending") == 1


def test_prune_deletes_only_finished_tasks(app, world):
    app.tasks.add_many({"name": "old", "key": str(n)} for n in range(300))
    app.tasks.cancel(name="old")
    world.attempt(app.tasks.add("a"))
    waiting = app.tasks.add("old", key="0")
    assert app.tasks.prune(older_than="1h") == 0
    assert app.tasks.prune("cancelled") == 300
    assert app.tasks.prune() == 1
    assert ids(app.tasks.list()) == [waiting] == [app.tasks.get("old", "0").id]
    assert app.store.read([unique_key("old", "1")])[1] == [None]
    with pytest.raises(UsageError, match="pending"):
        app.tasks.prune("pending")
