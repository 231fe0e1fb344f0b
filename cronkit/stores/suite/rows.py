"""`read`, `swap` and the stamp."""

import time

import pytest

from cronkit.stores.contract import BATCH, Row, Store, Write
from cronkit.stores.suite.base import AWKWARD_TEXT, Fixtures, get, insert, replace, row


class RowTests(Fixtures):
    def test_only_a_swap_that_writes_creates_the_namespace(self, store: Store) -> None:
        page = store.scan("due")
        assert (page.rows, page.next, page.stamp.created) == ([], None, 0)
        assert store.read(["a", "b"])[1] == [None, None]
        assert store.tally("") == {}
        assert store.history(["a", "b"]) == [[], []]
        assert store.listen(store.listen(None, 0)[0], 0)[1] == []
        assert all(isinstance(warning, str) for warning in store.warnings())
        assert store.swap([])[1] == {}
        assert store.swap([Write("a", row("a"), row("a"))])[1] == {"a": None}
        assert store.read([])[0].created == 0

    def test_rows_come_back_as_written_in_the_order_asked(self, store: Store) -> None:
        binary = Row("binary", b"\0\xff\0 \n'\\\0", bytes(range(256)), (("z", 2**53), ("a", 0)))
        empty = row("empty", b"")
        insert(store, binary, empty)
        assert store.read(["empty", "absent", "binary", "empty"])[1] == [empty, None, binary, empty]
        assert store.read([])[1] == []

    def test_keys_are_exact(self, store: Store) -> None:
        rows = [row(key, key.encode()) for key in AWKWARD_TEXT]
        insert(store, *rows)
        assert store.read(AWKWARD_TEXT)[1] == rows

    def test_a_write_needs_the_stored_version(self, store: Store) -> None:
        first, second = row("a", b"1", due=1), row("a", b"2", due=2)
        insert(store, first)
        replace(store, first, second)
        for old, new in [(first, row("a")), (first, None), (None, row("a")), (None, None)]:
            assert store.swap([Write("a", old, new)])[1] == {"a": second}
        assert get(store, "a") == second
        replace(store, second, None)
        assert store.swap([Write("a", second, row("a"))])[1] == {"a": None}
        assert store.swap([Write("a", None, None)])[1] == {}
        assert get(store, "a") is None

    def test_a_refusal_leaves_no_trace_and_spares_the_rest_of_the_batch(self, store: Store) -> None:
        taken, free = row("taken"), row("free")
        insert(store, taken)
        writes = [Write("taken", None, row("taken", due=1), [b"entry"]), Write("free", None, free)]
        assert store.swap(writes)[1] == {"taken": taken}
        assert store.read(["taken", "free"])[1] == [taken, free]
        assert (store.tally(""), store.history(["taken"])) == ({}, [[]])

    def test_an_atomic_swap_is_all_or_nothing(self, store: Store) -> None:
        taken, free = row("taken"), row("free", due=1)
        insert(store, taken)
        create = Write("free", None, free, [b"entry"])
        assert store.swap([create, Write("taken", None, None)], atomic=True)[1] == {"free": None, "taken": taken}
        assert (get(store, "free"), store.tally(""), store.history(["free"])) == (None, {}, [[]])
        assert store.swap([create, Write("taken", taken, None)], atomic=True)[1] == {}
        assert store.read(["taken", "free"])[1] == [None, free]

    def test_a_swap_outside_its_window_is_refused(self, store: Store) -> None:
        old = row("a")
        insert(store, old)
        now = int(store.read([])[0].now)
        writes = [Write("a", old, row("a")), Write("b", None, row("b"))]
        for window in [(0, now - 1), (now + 60_000, 2**53)]:
            assert store.swap(writes, window=window)[1] == {"a": old, "b": None}
        assert store.swap(writes, window=(now, now + 60_000))[1] == {}

    def test_a_full_batch(self, store: Store) -> None:
        rows = [Row(f"{n}", b"%8d" % n, b"body", tuple((f"tag{t}", n) for t in range(10))) for n in range(BATCH)]
        writes = [Write(new.key, None, new, [b"entry"]) for new in rows]
        keys = [new.key for new in rows]
        assert store.swap(writes)[1] == {}
        assert store.swap(writes)[1] == dict(zip(keys, rows, strict=True))
        assert store.read(keys)[1] == store.scan("tag9").rows == rows
        assert store.history(keys) == [[b"entry"]] * BATCH
        assert store.swap([Write(old.key, old, None) for old in rows])[1] == {}
        assert store.tally("") == {}

    def test_the_clock_is_in_milliseconds_since_the_epoch(self, store: Store) -> None:
        first = store.read([])[0].now
        assert first == pytest.approx(time.time() * 1000, abs=60_000)
        time.sleep(0.02)
        assert store.scan("due").stamp.now >= first + 10

    def test_created_is_the_time_of_the_first_write(self, store: Store) -> None:
        only = row("a")
        before = store.read([])[0]
        first, _ = store.swap([Write("a", None, only)])
        assert int(before.now) <= first.created <= first.now + 1
        time.sleep(0.002)
        # Deleting the last row is no loss of data.
        assert store.swap([Write("a", only, None)])[0].created == first.created
        assert store.read([])[0].created == store.scan("due").stamp.created == first.created

    def test_the_revision_rises_with_each_swap_that_writes(self, store: Store) -> None:
        only = row("a")
        empty = store.read([])[0].revision
        inserted = store.swap([Write("a", None, only)])[0].revision
        assert store.swap([Write("a", None, row("a"))])[0].revision == inserted
        deleted = store.swap([Write("a", only, None)])[0].revision
        assert empty < inserted < deleted == store.read([])[0].revision == store.scan("due").stamp.revision

    def test_a_call_after_close_opens_the_store_again(self, store: Store) -> None:
        kept = row("a")
        store.close()
        insert(store, kept)
        store.close()
        store.close()
        assert get(store, "a") == kept
        assert store.name
