"""`history`."""

from cronkit.stores.contract import HISTORY, Store
from cronkit.stores.suite.base import Fixtures, replace, row


class HistoryTests(Fixtures):
    def test_history_is_newest_first(self, store: Store) -> None:
        first, second = row("a"), row("a")
        replace(store, None, first, [b"same", b"same", b""])
        replace(store, first, second)
        replace(store, second, row("a"), [b"\0\xff"])
        replace(store, None, row("A"), [b"other"])
        assert store.history(["A", "absent", "a"]) == [[b"other"], [], [b"\0\xff", b"", b"same", b"same"]]
        assert store.history(["a", "A"], limit=2) == [[b"\0\xff", b""], [b"other"]]
        assert store.history([]) == []

    def test_old_entries_are_dropped(self, store: Store) -> None:
        written: list[bytes] = []
        old = None
        for count in (HISTORY - 1, 1, 1, 7, 2 * HISTORY + 3, 1):
            entries = [b"%d" % (len(written) + n) for n in range(count)]
            new = row("a")
            replace(store, old, new, entries)
            old, written = new, written + entries
            assert store.history(["a"], limit=2 * HISTORY) == [written[::-1][:HISTORY]]

    def test_deleting_a_row_deletes_its_history(self, store: Store) -> None:
        first = row("a")
        replace(store, None, first, [b"1", b"2", b"3"])
        replace(store, first, None, [b"4"])
        assert store.history(["a"]) == [[]]
        replace(store, None, row("a"), [b"new"])
        assert store.history(["a"]) == [[b"new"]]
