"""`listen`."""

import time
from concurrent.futures import ThreadPoolExecutor

from cronkit.stores.contract import Store, Write
from cronkit.stores.suite.base import NAMESPACE, Fixtures, OpenStore, collect, insert, row


class NoticeTests(Fixtures):
    def test_every_listener_hears_every_notice_in_order(self, store: Store, connect: OpenStore) -> None:
        cursors = [(listener, listener.listen(None, 0)[0]) for listener in (store, connect(NAMESPACE))]
        notices = [b"first", b"\0\xff", b"", b"same", b"same"]
        for n, notice in enumerate(notices):
            insert(store, row(f"{n}"), notice=notice)
        for listener, cursor in cursors:
            cursor, heard = collect(listener, cursor, len(notices))
            assert heard == notices
            assert listener.listen(cursor, 0.01)[1] == []

    def test_listening_starts_at_once_from_the_present(self, store: Store) -> None:
        insert(store, row("a"), notice=b"before")
        started = time.monotonic()
        cursor, _ = store.listen(None, 10)
        assert time.monotonic() - started < 5
        insert(store, row("b"), notice=b"after")
        assert collect(store, cursor, 1)[1] == [b"after"]

    def test_a_notice_is_sent_only_if_a_write_is_applied(self, store: Store) -> None:
        cursor, _ = store.listen(None, 0)
        insert(store, row("taken"))
        refused, accepted = Write("taken", None, row("taken")), Write("free", None, row("free"))
        store.swap([], notice=b"empty")
        store.swap([refused], notice=b"refused")
        store.swap([accepted], notice=b"late", window=(0, 1))
        store.swap([refused, accepted], notice=b"atomic", atomic=True)
        store.swap([refused, accepted], notice=b"partly")
        assert collect(store, cursor, 1)[1] == [b"partly"]

    def test_a_notice_ends_the_wait_and_the_wait_blocks_no_call(self, store: Store, connect: OpenStore) -> None:
        with ThreadPoolExecutor() as threads:
            for n, writer in enumerate([store, connect(NAMESPACE)]):
                waiting = threads.submit(store.listen, store.listen(None, 0)[0], 10)
                time.sleep(0.02)
                insert(writer, row(f"{n}"), notice=b"wake")
                assert waiting.result(5)[1] == [b"wake"]
