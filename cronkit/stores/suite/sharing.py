"""Namespaces, threads and processes that use one database at the same time."""

import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from typing import TypeVar

import pytest

from cronkit.stores.contract import Store, Tally, Write
from cronkit.stores.suite.base import NAMESPACE, Fixtures, OpenStore, collect, get, insert, replace, row

T = TypeVar("T")


class SharingTests(Fixtures):
    shared_between_processes = True
    """Set this to False for a store that lives in one process's memory."""

    @pytest.fixture
    def rivals(self, store: Store, connect: OpenStore) -> list[Store]:
        """Two share an object, as threads do. Two have their own, as processes do."""
        return [store, store, connect(NAMESPACE), connect(NAMESPACE)]

    def test_namespaces_are_separate(self, connect: OpenStore) -> None:
        stores = [connect(namespace) for namespace in ("app", "App", "app.2", "a" * 64)]
        cursors = [store.listen(None, 0)[0] for store in stores]
        rows = [row("a", due=n) for n in range(len(stores))]
        for store, new in zip(stores, rows, strict=True):
            assert store.read([])[0].created == 0
            assert store.swap([Write("a", None, new, [new.version])], notice=new.version)[1] == {}
        for n, (store, new) in enumerate(zip(stores, rows, strict=True)):
            assert store.read(["a"])[1] == store.scan("due").rows == [new]
            assert store.tally("") == {"due": Tally(1, n)}
            assert store.history(["a"]) == [[new.version]]
            assert collect(store, cursors[n], 1)[1] == [new.version]

    def test_each_key_has_one_winner_when_first_writes_race(self, rivals: list[Store]) -> None:
        keys = [f"{n:02}" for n in range(20)]

        def claim(n: int, store: Store) -> tuple[int, set[str]]:
            # Opposite orders deadlock a store that locks row by row.
            stamp, refused = store.swap([Write(key, None, row(key, due=1)) for key in keys[:: (-1) ** n]])
            return stamp.created, set(keys) - set(refused)

        results = _race(rivals, claim)
        assert sorted(key for _, won in results for key in won) == keys
        assert len({created for created, _ in results}) == 1
        assert rivals[0].tally("") == {"due": Tally(len(keys), 1)}

    def test_no_update_is_lost(self, store: Store, rivals: list[Store]) -> None:
        cursor, _ = store.listen(None, 0)
        revisions = [revision for won in _race(rivals, lambda _, rival: _count(rival, 8)) for revision in won]
        counted = [b"%d" % (n + 1) for n in range(8 * len(rivals))]
        assert len(set(revisions)) == len(counted)
        assert store.history(["counter"]) == [counted[::-1]]
        assert store.tally("") == {"count": Tally(1, len(counted))}
        assert collect(store, cursor, len(counted))[1] == counted

    def test_nobody_sees_half_a_swap(self, rivals: list[Store]) -> None:
        insert(rivals[0], row("a", b"0", pair=0), row("b", b"0", pair=0))

        def move_both(n: int, store: Store) -> None:
            for position in range(8):
                pair = store.scan("pair").rows if n % 2 else [found for found in store.read(["a", "b"])[1] if found]
                assert len(pair) == 2 and pair[0].body == pair[1].body
                body = b"%d %d" % (n, position)
                store.swap([Write(old.key, old, row(old.key, body, pair=position)) for old in pair], atomic=True)

        _race(rivals, move_both)

    @pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
    def test_parent_and_child_both_use_a_store_after_a_fork(self, store: Store) -> None:
        _count(store, 1)
        cursor, _ = store.listen(None, 0)

        def in_child() -> None:
            _count(store, 5)
            store.listen(store.listen(None, 0)[0], 0)
            store.close()

        child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
        child.start()
        _count(store, 5)
        child.join(20)
        assert child.exitcode == 0
        total = 11 if self.shared_between_processes else 6
        assert store.tally("") == {"count": Tally(1, total)}
        assert len(collect(store, cursor, total - 1)[1]) == total - 1

    def test_a_write_is_visible_to_others_once_acknowledged(self, store: Store, connect: OpenStore) -> None:
        reader = connect(NAMESPACE)
        old = None
        for _ in range(3):
            assert get(reader, "a") == old
            new = row("a")
            replace(store, old, new)
            old = new


def _race(stores: Sequence[Store], work: Callable[[int, Store], T]) -> list[T]:
    barrier = Barrier(len(stores))

    def run(n: int) -> T:
        barrier.wait()
        return work(n, stores[n])

    with ThreadPoolExecutor(len(stores)) as threads:
        return list(threads.map(run, range(len(stores))))


def _count(store: Store, times: int) -> list[int]:
    """Add one to a shared counter, this many times. Return the revisions of the swaps that did it."""
    revisions: list[int] = []
    old = get(store, "counter")
    while len(revisions) < times:
        value = int(old.body) + 1 if old else 1
        new = row("counter", b"%d" % value, count=value)
        stamp, refused = store.swap([Write("counter", old, new, [new.body])], notice=new.body)
        old = refused.get("counter", new)
        if not refused:
            revisions.append(stamp.revision)
    return revisions
