"""The parts of the contract that can be tested only by changing the database directly."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from cronkit.errors import StoreUnavailable, StoreVersionError
from cronkit.stores.contract import FORMAT, Store, Write
from cronkit.stores.suite.base import Fixtures, assert_unavailable, every_call, get, insert, replace, row


class FaultSuite(Fixtures):
    """Supply `open_store` as for `StoreSuite`, and these fixtures, which act on the namespace "suite".

    - `set_format(version)` overwrites the stored format's version.
    - `damage(key, body)` overwrites a row's body.
    - `lose_data()` empties the database.
    - `unusable_store` is a store whose calls cannot be served. Its password, if it has one, is "hunter2".
    """

    def test_a_newer_format_is_refused_and_left_alone(self, store: Store, set_format: Callable[[int], None]) -> None:
        insert(store, row("kept"))
        before, rows = store.read(["kept", "new"])
        set_format(FORMAT + 1)
        for call in every_call(store):
            with pytest.raises(StoreVersionError):
                call()
        set_format(FORMAT)
        after, rows_after = store.read(["kept", "new"])
        assert (after.revision, rows_after) == (before.revision, rows)

    def test_an_older_format_is_raised_only_on_request(self, store: Store, set_format: Callable[[int], None]) -> None:
        if (raise_format := getattr(store, "raise_format", None)) is None:
            pytest.skip("the store has no raise_format")
        insert(store, row("a"))
        set_format(FORMAT - 1)
        before = store.read([])[0].revision
        insert(store, row("b"))
        assert not raise_format(before)
        assert raise_format(store.read([])[0].revision)
        assert raise_format(before)
        set_format(FORMAT - 1)
        assert raise_format(None) and raise_format(before)

    def test_a_damaged_row_can_be_read_and_replaced(self, store: Store, damage: Callable[[str, bytes], None]) -> None:
        insert(store, row("a", due=1))
        damage("a", b"\xffnonsense")
        damaged = get(store, "a")
        assert damaged and damaged.body == b"\xffnonsense"
        assert store.scan("due").rows == [damaged]
        replace(store, damaged, None)
        assert store.tally("") == {}

    def test_lost_data_shows_in_the_stamp(self, store: Store, lose_data: Callable[[], None]) -> None:
        lost = row("a")
        before, _ = store.swap([Write("a", None, lost)])
        time.sleep(0.002)
        lose_data()
        stamp, rows = store.read(["a"])
        assert (stamp.created, rows) == (0, [None])
        assert store.swap([Write("a", lost, row("a"))])[1] == {"a": None}
        assert store.swap([Write("a", None, row("a"))])[0].created > before.created

    def test_a_listener_never_misses_a_notice_unawares(self, store: Store, lose_data: Callable[[], None]) -> None:
        insert(store, row("a"), notice=b"before")
        cursor, _ = store.listen(None, 0)
        time.sleep(0.002)
        lose_data()
        insert(store, row("a"), notice=b"after")
        with suppress(StoreUnavailable):
            assert store.listen(cursor, 5)[1] in (None, [b"after"])

    def test_calls_that_cannot_be_served_fail_in_time(self, unusable_store: Store) -> None:
        calls = every_call(unusable_store)
        with ThreadPoolExecutor(len(calls)) as threads:
            list(threads.map(assert_unavailable, calls))
        assert "hunter2" not in unusable_store.name
