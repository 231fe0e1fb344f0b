"""Fixtures and shorthand for the suite's tests."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import pytest

from cronkit.errors import StoreUnavailable
from cronkit.stores.contract import Row, Store, Write

OpenStore = Callable[[str], Store]

NAMESPACE = "suite"

AWKWARD_TEXT = sorted(
    [
        *("a", "A", "a ", " a", "a/b", "a:b", "ab", "10", "9", "%", "_", "*", "[a]", "{a}", "'", '"', "\\", "%s", "?"),
        *("\xe9", "e\u0301", "\xdf", "ss", "\uffee", "\U0001f600", "\U0001f601", "x" * 160, "\U0010fffd" * 160),
    ]
)
"""Text that collations, patterns, quoting, UTF-16 order or short columns get wrong."""


class Fixtures:
    @pytest.fixture
    def connect(self, open_store: OpenStore) -> Iterator[OpenStore]:
        """`open_store`, with each store closed after the test."""
        with ExitStack() as stack:

            def connect(namespace: str) -> Store:
                store = open_store(namespace)
                stack.callback(store.close)
                return store

            yield connect

    @pytest.fixture
    def store(self, connect: OpenStore) -> Store:
        return connect(NAMESPACE)


def row(key: str, body: bytes = b"body", **labels: int) -> Row:
    return Row(key, os.urandom(8), body, tuple(labels.items()))


def insert(store: Store, *rows: Row, notice: bytes | None = None) -> None:
    assert store.swap([Write(new.key, None, new) for new in rows], notice=notice)[1] == {}


def replace(store: Store, old: Row | None, new: Row | None, history: Sequence[bytes] = ()) -> None:
    either = old or new
    assert either
    assert store.swap([Write(either.key, old, new, history)])[1] == {}


def get(store: Store, key: str) -> Row | None:
    return store.read([key])[1][0]


def collect(store: Store, cursor: Any, count: int) -> tuple[Any, list[bytes]]:
    """Listen until `count` notices have come, since a store may hand them over a few at a time."""
    heard: list[bytes] = []
    end = time.monotonic() + 10
    while len(heard) < count and time.monotonic() < end:
        cursor, notices = store.listen(cursor, 1)
        assert notices is not None
        heard += notices
    return cursor, heard


def every_call(store: Store) -> list[Callable[[], object]]:
    return [
        lambda: store.read(["new"]),
        lambda: store.swap([Write("new", None, row("new"))]),
        lambda: store.scan("due"),
        lambda: store.tally(""),
        lambda: store.history(["new"]),
        lambda: store.listen(None, 0),
        store.warnings,
    ]


def assert_unavailable(call: Callable[[], object]) -> str:
    """Return the error's message."""
    started = time.monotonic()
    with pytest.raises(StoreUnavailable) as raised:
        call()
    assert time.monotonic() - started < 5
    message = str(raised.value)
    assert "hunter2" not in message and "\n" not in message
    return message
