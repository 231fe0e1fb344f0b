from functools import cache

import pytest
import time_machine

from cronkit import stores
from cronkit.stores import Write
from cronkit.stores.sql.notices import KEPT
from cronkit.stores.suite import StoreSuite
from cronkit.stores.suite.base import get, insert, row


class TestMemory(StoreSuite):
    shared_between_processes = False

    @pytest.fixture
    def open_store(self):
        return cache(lambda namespace: stores.open_store("memory://", namespace))


@pytest.fixture
def store():
    return stores.open_store("memory://", "default")


def test_each_store_has_its_own_data(store):
    insert(store, row("a"))
    assert get(stores.open_store("memory://", "default"), "a") is None


def test_time_machine_moves_the_clock_and_windows_include_their_ends(store):
    with time_machine.travel(2_000_000_000, tick=False):
        now = 2_000_000_000_000
        stamp, refused = store.swap([Write("a", None, row("a"))], window=(now, now))
    assert (stamp.now, stamp.created, refused) == (now, now, {})


def test_a_listener_that_falls_too_far_behind_is_told(store):
    too_old, _ = store.listen(None, 0)
    insert(store, row("first"), notice=b"first")
    just_in_time, _ = store.listen(None, 0)
    for n in range(KEPT):
        insert(store, row(f"{n}"), notice=b"%d" % n)
    assert len(store.listen(just_in_time, 0)[1]) == KEPT
    cursor, notices = store.listen(too_old, 0)
    assert notices is None
    assert store.listen(cursor, 0)[1] == []


def test_an_interrupted_swap_changes_nothing_and_loses_nothing(store):
    class Interrupting:
        def __conform__(self, protocol):
            raise KeyboardInterrupt

    kept = row("kept")
    insert(store, kept)
    with pytest.raises(KeyboardInterrupt):
        store.swap([Write("kept", kept, None)], notice=Interrupting())
    assert get(store, "kept") == kept
