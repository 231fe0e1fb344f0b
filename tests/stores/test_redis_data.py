"""Redis's data when it is lost, damaged, large or out of room."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import pytest

from cronkit.errors import StoreUnavailable
from cronkit.stores import BATCH, BATCH_BYTES, Tally, Write, open_store
from cronkit.stores.redis import index
from cronkit.stores.suite.base import assert_unavailable, get, insert, replace, row
from tests.support import free_port, wait_until

ROWS, INDEX, NOTICES, HISTORY = (f"cronkit:{{app}}:{name}" for name in ("rows", "index", "notices", "history:a"))


@pytest.fixture
def store(redis_server):
    with closing(open_store(redis_server.url, "app")) as store:
        yield store


@pytest.fixture
def client(redis_server):
    with redis_server.client() as client:
        yield client


@pytest.fixture
def first(store):
    first = row("a", due=1)
    store.swap([Write("a", None, first, [b"entry"])], notice=b"first")
    return first


def dump(client):
    return {key: client.dump(key) for key in client.scan_iter()}


def swap_touching_every_key(store, first):
    return store.swap([Write("b", None, row("b")), Write("a", first, row("a", due=2), [b"more"])], notice=b"second")


def test_the_documented_keys_are_the_only_ones_and_never_expire(client, first):
    assert {key.decode(): client.ttl(key) for key in client.scan_iter()} == dict.fromkeys(
        [ROWS, INDEX, NOTICES, HISTORY], -1
    )


@pytest.mark.parametrize("key", [INDEX, NOTICES, HISTORY])
def test_rows_survive_the_loss_of_any_other_key(store, client, first, key, caplog):
    cursor, _ = store.listen(None, 0)
    client.delete(key)
    second = row("b", due=2**53)
    insert(store, second, notice=b"second")
    assert store.tally("") == {"due": Tally(2, 1)}
    assert store.scan("due").rows == [first, second]
    assert store.listen(cursor, 1)[1] == [b"second"]
    assert [(record.name, record.levelname) for record in caplog.records] == [("cronkit", "ERROR")] * (key == INDEX)


def test_losing_the_rows_empties_the_namespace(store, client, first):
    cursor, _ = store.listen(None, 0)
    client.delete(ROWS)
    page = store.scan("due")
    assert (page.stamp.created, page.rows, store.tally("")) == (0, [], {})
    cursor, notices = store.listen(cursor, 1)
    assert notices is None
    assert store.listen(cursor, 0) == (cursor, [])
    insert(store, row("b", due=2), notice=b"second")
    assert store.tally("") == {"due": Tally(1, 2)}
    assert store.listen(cursor, 1)[1] == [b"second"]


def test_notices_work_after_older_rows_are_restored(store, client, first):
    backup = client.dump(ROWS)
    insert(store, row("b"), notice=b"lost")
    client.restore(ROWS, 0, backup, replace=True)
    insert(store, row("b"), notice=b"same number")
    cursor, _ = store.listen(None, 0)
    insert(store, row("c"), notice=b"heard")
    assert store.listen(cursor, 1)[1] == [b"heard"]


def test_a_rebuild_goes_on_over_several_calls_beside_writers(store, client, monkeypatch):
    rows = [row(f"{n}", due=n) for n in range(8 * BATCH)]
    for start in range(0, len(rows), BATCH):
        insert(store, *rows[start : start + BATCH])
    client.delete(INDEX)
    clock = count(time.monotonic() + 60, index.REBUILD_TIME * 0.6)  # One step for each call.
    monkeypatch.setattr(index, "monotonic", clock.__next__)
    for step in range(50):
        moved = row(rows[step].key, moved=step)
        replace(store, rows[step], moved)
        if step == 3:
            client.delete(INDEX)
        try:
            tallies = store.tally("")
            break
        except StoreUnavailable as error:
            assert "being rebuilt" in str(error)
    assert step > 3
    assert tallies == {"due": Tally(len(rows) - step - 1, step + 1), "moved": Tally(step + 1, 0)}


@pytest.mark.parametrize("garbage", [b"", b"junk", b"no such row", b"12345678\x92\xdd\xff\xff\xff\xff"])
def test_a_value_overwritten_with_garbage_spoils_only_its_row(store, client, first, garbage):
    other = row("b", due=2)
    insert(store, other)
    client.hset(ROWS, "a", garbage)
    damaged, intact = store.scan("due").rows
    assert (damaged.body, intact) == (garbage, other)
    assert store.swap([Write("a", None, row("a")), Write("c", None, row("c"))])[1] == {"a": get(store, "a")}
    client.delete(INDEX)
    assert store.scan("due").rows == [other]
    replace(store, damaged, first)
    assert get(store, "a") == first


def test_a_scan_removes_index_entries_that_match_no_row(store, client, first, caplog):
    insert(store, row("b", due=2))
    client.hset(ROWS, "a", "junk")
    repaired = row("a", due=3)
    replace(store, get(store, "a"), repaired)
    client.hdel(ROWS, "b")
    assert store.scan("due").rows == [repaired]
    assert store.tally("") == {"due": Tally(1, 3)}
    assert "lost or damaged" in caplog.text


@pytest.mark.parametrize("key", [ROWS, INDEX, NOTICES, HISTORY])
def test_a_key_of_the_wrong_type_is_named_and_nothing_is_written(store, client, first, key):
    client.set(key, "junk")
    before = dump(client)
    message = assert_unavailable(lambda: swap_touching_every_key(store, first))
    assert key in message and "another type" in message
    assert dump(client) == before


@pytest.mark.parametrize(
    ("command", "cause"),
    [("CONFIG SET maxmemory 1", "full"), ("REPLICAOF 127.0.0.1 {port}", "read-only")],
)
def test_a_server_that_cannot_write_refuses_whole_swaps_and_still_reads(store, client, first, command, cause):
    before = dump(client)
    client.execute_command(*command.format(port=free_port()).split())
    assert cause in assert_unavailable(lambda: swap_touching_every_key(store, first))
    assert cause in assert_unavailable(lambda: store.swap([Write("a", first, None)]))
    assert store.read(["a"])[1] == store.scan("due").rows == [first]
    assert (store.history(["a"]), store.tally("")) == ([[b"entry"]], {"due": Tally(1, 1)})
    assert store.listen(store.listen(None, 0)[0], 0)[1] == []
    assert dump(client) == before


def test_a_listener_learns_of_notices_that_it_missed(store, client, first):
    cursor, _ = store.listen(None, 0)
    for n in range(600):
        insert(store, row(f"{n}"), notice=b"many")
    assert client.xlen(NOTICES) < 400
    cursor, notices = store.listen(cursor, 1)
    assert notices is None
    insert(store, row("b"), notice=b"deleted")
    client.delete(NOTICES)
    assert store.listen(cursor, 1)[1] is None


def test_the_first_write_after_a_flush_wakes_a_listener(store, client, first):
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(store.listen, store.listen(None, 0)[0], 10)
        wait_until(lambda: client.info("clients")["blocked_clients"])
        time.sleep(0.002)
        client.flushall()
        insert(store, row("a"))
        assert waiting.result()[1] is None


def test_large_bodies_are_handled_in_several_steps(store, client):
    rows = [row(f"{n}", bytes([n]) * 256 * 1024) for n in range(40)]
    for new in rows:
        replace(store, None, new, [new.body])
    keys = [new.key for new in rows]
    client.config_resetstat()
    assert store.read(keys)[1] == rows
    assert store.history(keys) == [[new.body] for new in rows]
    assert store.swap([Write(key, None, row(key)) for key in keys])[1] == dict(zip(keys, rows, strict=True))
    assert store.swap([Write(old.key, old, None) for old in rows])[1] == {}
    assert client.info("commandstats")["cmdstat_evalsha"]["calls"] >= 4 * (40 * 256 * 1024 // BATCH_BYTES)
    assert store.read(keys)[1] == [None] * len(keys)


def test_a_history_too_large_for_one_script(store, first):
    entries = [bytes([n]) * 256 * 1024 for n in range(20)]
    replace(store, None, row("b"), entries)
    assert store.history(["a", "b", "a"], limit=18) == [[b"entry"], entries[::-1][:18], [b"entry"]]


def test_more_labels_than_one_step_counts(store):
    insert(store, *(row(f"{n}", **{f"a{n}": n, f"b{n}": n}) for n in range(BATCH)))
    assert store.tally("") == {f"{letter}{n}": Tally(1, n) for letter in "ab" for n in range(BATCH)}


def test_a_heartbeat_costs_at_most_five_commands(store, client, first):
    client.config_resetstat()
    replace(store, first, row("a", due=1))
    stats = client.info("commandstats")
    assert sum(stat["calls"] for name, stat in stats.items() if "config" not in name) <= 5
    assert "cmdstat_wait" not in stats


def test_warnings_name_only_unsafe_settings(store, client):
    assert ["restarts" in warning for warning in store.warnings()] == [True]
    client.config_set("save", "3600 1")
    assert ["snapshot" in warning for warning in store.warnings()] == [True]
    client.config_set("save", "")
    client.config_set("maxmemory-policy", "allkeys-lru")
    assert len(store.warnings()) == 1
    client.config_set("maxmemory", "1gb")
    assert "allkeys-lru" in store.warnings()[0]
    client.config_set("maxmemory-policy", "volatile-lru")
    client.config_set("appendonly", "yes")
    assert store.warnings() == []
