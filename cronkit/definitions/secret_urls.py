"""Checking a URL that cronkit is to call. Whoever knows it can call it too, so no message repeats it."""

from contextlib import suppress
from urllib.parse import urlsplit

from cronkit.errors import UsageError

_LONGEST = 2000


def check_secret_url(value: object, what: str) -> str:
    url = value.strip() if isinstance(value, str) else ""
    with suppress(ValueError):
        parts = urlsplit(url)
        is_plain = len(url) <= _LONGEST and url.isascii() and url.isprintable() and " " not in url
        if is_plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    problem = "is empty" if isinstance(value, str) and not url else "is not a usable URL"
    raise UsageError(f"{what} {problem}: write it as https://HOST[:PORT]/PATH or http://..., in ASCII with no spaces")
