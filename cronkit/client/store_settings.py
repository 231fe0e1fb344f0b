"""Which store an app uses. It is opened on first use."""

from __future__ import annotations

from contextlib import contextmanager
from typing import TYPE_CHECKING

from cronkit.errors import UsageError

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from cronkit.stores import Store

_MEMORY = "memory://"


class StoreSettings:
    def __init__(
        self, url: str | None = None, namespace: str | None = None, code: Callable[[], str | None] = lambda: None
    ) -> None:
        """`code` gives a folder of the app's, once that is known."""
        self._code = code
        self._url: str | None = None
        self._namespace: str | None = None
        self._opened: tuple[Store, str] | None = None
        self.configure(url, namespace)

    def configure(self, url: str | None, namespace: str | None) -> None:
        for what, value in (("url", url), ("namespace", namespace)):
            if value is not None and not (isinstance(value, str) and value.strip()):
                shown = repr(value) if isinstance(value, str) else f"a {type(value).__name__}"
                raise UsageError(f"{what} is {shown}: give it as text, or leave it out to use CRONKIT_{what.upper()}")
        self._url, self._namespace = url or self._url, namespace or self._namespace
        if self._opened and (url or namespace):
            self._opened[0].close()
            self._opened = None

    def address(self, *, for_runner: bool = False) -> tuple[str, str]:
        from cronkit.stores import resolve_namespace, resolve_url

        return resolve_url(self._url, self._code(), for_runner=for_runner), resolve_namespace(self._namespace)

    @property
    def store(self) -> Store:
        return (_throwaway or self)._open()[0]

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
    def in_memory(self) -> Iterator[None]:
        """Use an empty store in memory. The real one stays as it is, open or not."""
        real = self._url, self._opened
        self._url, self._opened = _MEMORY, None
        try:
            yield
        finally:
            self._url, self._opened = real


_throwaway: StoreSettings | None = None


@contextmanager
def throwaway_store() -> Iterator[None]:
    """Give every app a store in memory, so that importing one only to read it adds no tasks and needs no server."""
    global _throwaway
    _throwaway = StoreSettings(_MEMORY, "default")
    try:
        yield
    finally:
        _throwaway = None


def is_store_throwaway() -> bool:
    return _throwaway is not None
