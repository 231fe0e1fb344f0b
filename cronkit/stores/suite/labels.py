"""`scan` and `tally`."""

from itertools import product

from cronkit.stores.contract import BATCH_BYTES, Place, Row, Store, Tally
from cronkit.stores.suite.base import AWKWARD_TEXT, Fixtures, insert, replace, row


class LabelTests(Fixtures):
    def test_rows_are_in_order_of_position_then_code_point(self, store: Store) -> None:
        rows = [row("z", due=0), row("y", due=9), *(row(key, due=10) for key in AWKWARD_TEXT)]
        rows += [row("x", due=2**53 - 1), row("w", due=2**53)]
        insert(store, *reversed(rows))
        assert store.scan("due").rows == rows
        assert store.scan("due", reverse=True).rows == rows[::-1]
        assert store.scan("due", until=2**53 - 1).next == (2**53, "w")

    def test_every_mix_of_bounds(self, store: Store) -> None:
        places = [(1, "d"), (3, "a"), (3, "ab"), (3, "c"), (5, "b")]
        insert(store, row("elsewhere", du=3, due2=3), *(row(key, due=position) for position, key in places))
        starts: list[Place | None] = [None, (0, ""), (3, ""), (3, "a"), (3, "b"), (6, "")]
        for start, until, limit, reverse in product(starts, [None, 0, 3, 4], [1, 4], [False, True]):
            if reverse:
                ahead = [place for place in places[::-1] if start is None or place <= start]
                within = [place for place in ahead if until is None or place[0] >= until][:limit]
            else:
                ahead = [place for place in places if start is None or place >= start]
                within = [place for place in ahead if until is None or place[0] <= until][:limit]
            page = store.scan("due", start=start, until=until, limit=limit, reverse=reverse)
            expected = [key for _, key in within], next(iter(ahead[len(within) :]), None)
            assert ([found.key for found in page.rows], page.next) == expected, (start, until, limit, reverse)

    def test_a_page_ends_once_its_bodies_are_large(self, store: Store) -> None:
        rows = [row(f"{n}", b"x" * (BATCH_BYTES // 3 + 1), due=n) for n in range(4)]
        insert(store, *rows[:3])
        insert(store, rows[3])
        page = store.scan("due")
        assert ([found.key for found in page.rows], page.next) == (["0", "1", "2"], (3, "3"))
        assert store.scan("due", start=page.next).rows == rows[3:]

    def test_labels_follow_the_row(self, store: Store) -> None:
        other, first = row("other", due=5), row("a", due=1, pending=1, same=7)
        insert(store, other, first)
        assert store.tally("") == {"due": Tally(2, 1), "pending": Tally(1, 1), "same": Tally(1, 7)}
        second = row("a", due=2**53, running=2**53 - 1, same=7)
        replace(store, first, second)
        assert store.tally("") == {"due": Tally(2, 5), "running": Tally(1, 2**53 - 1), "same": Tally(1, 7)}
        assert [store.scan(label).rows for label in ("due", "pending", "same")] == [[other, second], [], [second]]
        replace(store, second, None)
        assert store.tally("") == {"due": Tally(1, 5)}
        assert (store.scan("due").rows, store.scan("running").rows) == ([other], [])

    def test_labels_and_prefixes_are_exact(self, store: Store) -> None:
        rows = [Row(f"{n}", b"%8d" % n, b"", ((label, n),)) for n, label in enumerate(AWKWARD_TEXT)]
        insert(store, *rows)
        for label, labelled in zip(AWKWARD_TEXT, rows, strict=True):
            assert store.scan(label).rows == [labelled]
        for prefix in ["", "x", "absent", "\U0010fffd", *AWKWARD_TEXT]:
            expected = {label: Tally(1, n) for n, label in enumerate(AWKWARD_TEXT) if label.startswith(prefix)}
            assert store.tally(prefix) == expected
