"""Which store and namespace to use, and how to show an address without its password."""

import os
import re
from collections.abc import Iterator
from itertools import groupby
from urllib.parse import quote, unquote

from cronkit.errors import UsageError, refuse_windows

_NAMESPACE = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+._-]*://")
_SECRET_NAME = re.compile(r"pass|pwd|secret|token|auth|credential", re.IGNORECASE)


def resolve_url(explicit: str | None, code: str | None = None, *, for_runner: bool = False) -> str:
    """`explicit`, else CRONKIT_URL, else the SQLite file of the project. `code` is a folder of the app's."""
    url = os.environ.get("CRONKIT_URL") if explicit is None else explicit
    if url is None:
        refuse_windows()
        from cronkit.stores.default_store import default_url

        return default_url(code, for_runner=for_runner)
    if not url.strip():
        source = "CRONKIT_URL" if explicit is None else "The store URL"
        raise UsageError(f"{source} is empty. Give a URL such as redis://localhost:6379, or leave it unset.")
    return url.strip()


def absolute_url(url: str, folder: str) -> str:
    """With a SQLite file's path counted from `folder`, so that a change of folder does not change the store."""
    prefix, path = url[: len("sqlite:///")], url[len("sqlite:///") :]
    if prefix.lower() != "sqlite:///" or path[:1] in "/~" or path == ":memory:":
        return url
    return f"{prefix}{quote(os.fsencode(folder))}/{path}"


def resolve_namespace(explicit: str | None) -> str:
    """`explicit`, else CRONKIT_NAMESPACE, else "default"."""
    namespace = os.environ.get("CRONKIT_NAMESPACE", "default") if explicit is None else explicit
    if not _NAMESPACE.fullmatch(namespace):
        source = "CRONKIT_NAMESPACE" if explicit is None else "The namespace"
        raise UsageError(
            f"{source} is {repr(redact(namespace)) if namespace else 'empty'}. "
            "Use 1 to 64 ASCII letters, digits, '_', '.' and '-', starting with a letter or digit."
        )
    return namespace


def scheme_of(url: str) -> str | None:
    match = _SCHEME.match(url)
    return match[0].removesuffix("://").lower() if match else None


def redact(url: str) -> str:
    """The URL with `***` for whatever could be a password. Where it can be read two ways, both are hidden."""
    hidden = {index for span in _secret_spans(url) for index in span}
    runs = groupby(range(len(url)), hidden.__contains__)
    return "".join("***" if secret else "".join(url[index] for index in run) for secret, run in runs)


def _secret_spans(url: str) -> Iterator[range]:
    # A URL parser would not do: it ends a password at the first unescaped "/", "?", "#" or "&".
    start = scheme.end() if (scheme := _SCHEME.match(url)) else 0
    is_path = url.startswith("/", start)
    if (at := url.rfind("@")) >= 0:
        if (colon := url.find(":", start, at)) >= 0:
            yield range(colon + 1, at)
        elif not is_path:
            yield range(start, at)  # Some clients read a lone word as the password.
    elif not is_path and (no_port := re.match(r"[^:/?\[]*:(?!\d+([/?,]|$))", url[start:])):
        yield range(start + no_port.end(), len(url))  # "user:password", with the host left out.
    for parameter in re.finditer(r"([\w%.-]+)\s*=", url):
        if _SECRET_NAME.search(unquote(parameter[1])):
            yield range(parameter.end(), len(url))
