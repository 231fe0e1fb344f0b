"""Which store an app uses."""

from __future__ import annotations

from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, ClassVar
from weakref import WeakSet

from cronkit.definitions.registry import Registry
from cronkit.errors import UsageError

if TYPE_CHECKING:
    from collections import Counter
    from collections.abc import Callable, Iterator

    from cronkit.stores import Store


class Connection:
    """The state that every part of `App` shares."""

    every: ClassVar[WeakSet[Connection]] = WeakSet()
    """So that jobs on an app that is not being run can be pointed out."""
    start_up: ClassVar[tuple[str, Counter[str]] | None] = None
    """While a worker repeats its runner's start-up code: the runner's token, and the tasks added so far."""
    stand_in: ClassVar[Callable[[], Store] | None] = None
    """While an app is imported only to be read: gives the store that its start-up code gets instead of the real one."""

    def __init__(self, url: str | None = None, namespace: str | None = None) -> None:
        self.registry = Registry()
        self._url: str | None = None
        self._namespace: str | None = None
        self._opened: tuple[Store, str] | None = None
        self.configure(url, namespace)
        self.every.add(self)

    def configure(self, url: str | None = None, namespace: str | None = None) -> None:
        """Set the store and the namespace. What is left as None stays as it is."""
        for what, value in (("url", url), ("namespace", namespace)):
            if value is not None and not (isinstance(value, str) and value.strip()):
                shown = repr(value) if isinstance(value, str) else f"a {type(value).__name__}"
                raise UsageError(f"{what} is {shown}: give it as text, or leave it out to use CRONKIT_{what.upper()}")
        self._url, self._namespace = url or self._url, namespace or self._namespace
        if self._opened and (url or namespace):
            self._opened[0].close()
            self._opened = None

    def address(self) -> tuple[str, str]:
        """The store's URL, with any password, and the namespace."""
        from cronkit.stores import resolve_namespace, resolve_url

        return resolve_url(self._url), resolve_namespace(self._namespace)

    @property
    def store(self) -> Store:
        return Connection.stand_in() if Connection.stand_in else self._open()[0]

    @property
    def namespace(self) -> str:
        return self._open()[1]

    def _open(self) -> tuple[Store, str]:
        if self._opened is None:
            from cronkit.stores import open_store

            url, namespace = self.address()
            opened = open_store(url, namespace), namespace
            self._opened = self._opened or opened  # Another thread may have got here first.
        return self._opened


@contextmanager
def real_stores_set_aside() -> Iterator[None]:
    """So that importing an app to read its settings does not add its start-up tasks again, or need a server."""
    Connection.stand_in = cache(lambda: Connection("memory://", "default")._open()[0])
    try:
        yield
    finally:
        Connection.stand_in = None
