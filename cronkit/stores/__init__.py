"""Where cronkit keeps its state: the contract, and `open_store`, which picks an implementation by URL."""

import pkgutil
from collections.abc import Callable

from cronkit.errors import UsageError, refuse_windows
from cronkit.stores.contract import BATCH, BATCH_BYTES, FORMAT, HISTORY, Page, Place, Row, Stamp, Store, Tally, Write
from cronkit.stores.urls import redact, resolve_namespace, resolve_url, scheme_of

__all__ = [
    "BATCH",
    "BATCH_BYTES",
    "FORMAT",
    "HISTORY",
    "Page",
    "Place",
    "Row",
    "Stamp",
    "Store",
    "Tally",
    "Write",
    "open_store",
    "redact",
    "resolve_namespace",
    "resolve_url",
]

# Named rather than imported: each backend's libraries are slow to load.
_REDIS = "cronkit.stores.redis:RedisStore"
_SQL = "cronkit.stores.sql:SqlStore"
_BUILT_IN = {
    **dict.fromkeys(["redis", "rediss", "unix"], _REDIS),
    **dict.fromkeys(["redis+sentinel", "rediss+sentinel", "redis+cluster", "rediss+cluster"], _REDIS),
    **dict.fromkeys(["sqlite", "postgresql", "postgres", "mysql", "mariadb", "memory"], _SQL),
}


def open_store(url: str, namespace: str) -> Store:
    """The store at `url`. No connection is made until the first call."""
    refuse_windows()
    scheme = scheme_of(url)
    if scheme is None:
        raise UsageError(
            f"{redact(url)!r} is not a store URL. Write one such as redis://localhost:6379 or sqlite:///cronkit.db."
        )
    store_class: Callable[[str, str], Store]
    store_class = pkgutil.resolve_name(_BUILT_IN[scheme]) if scheme in _BUILT_IN else _load_plugin(scheme)
    return store_class(scheme + url[len(scheme) :], resolve_namespace(namespace))


def _load_plugin(scheme: str) -> Callable[[str, str], Store]:
    from difflib import get_close_matches
    from importlib.metadata import entry_points

    plugins = entry_points(group="cronkit.stores")
    if scheme not in plugins.names:
        known = [*_BUILT_IN, *sorted(plugins.names)]
        close = get_close_matches(scheme.partition("+")[0], known, n=1)
        hint = f" Did you mean {close[0]}://?" if close else ""
        raise UsageError(
            f"No store handles {scheme}://.{hint} Use one of {', '.join(known)}, "
            "or install a package that adds the scheme."
        )
    try:
        store_class: Callable[[str, str], Store] = plugins[scheme].load()
    except ImportError as error:
        raise UsageError(f"The store for {scheme}:// cannot be loaded: {error}. Install what it needs.") from error
    return store_class
