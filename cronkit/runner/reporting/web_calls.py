"""Calling a URL that the user gave. It is a secret, so no error repeats it, and no redirect is followed."""

import base64
from functools import cache
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote, urlsplit

from cronkit.worker.tracing import hidden_from_sentry

if TYPE_CHECKING:
    from urllib.request import OpenerDirector

_TIMEOUT_SECONDS = 10
_MAY_PASS = {408, 425, 429}


class Refusal(NamedTuple):
    reason: str
    may_pass: bool


@cache
def _opener() -> "OpenerDirector":
    from urllib import request

    opener = request.OpenerDirector()
    for handler in (request.ProxyHandler(), request.HTTPHandler(), request.HTTPSHandler(), request.UnknownHandler()):
        opener.add_handler(handler)
    return opener


def call(url: str, json: bytes | None = None) -> Refusal | None:
    """POST the JSON, or else GET. It blocks, so it is for threads."""
    from http.client import HTTPException
    from urllib.request import Request

    parts, headers = urlsplit(url), {"User-Agent": "cronkit"}
    if json:
        headers["Content-Type"] = "application/json"
    if parts.username is not None:
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
    request = Request(parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl(), json, headers)
    try:
        with hidden_from_sentry(), _opener().open(request, timeout=_TIMEOUT_SECONDS) as reply:
            status: int = reply.status
    except (OSError, HTTPException, ValueError) as error:
        cause = getattr(error, "reason", error)
        if isinstance(cause, TimeoutError):
            return Refusal(f"it did not answer within {_TIMEOUT_SECONDS}s", may_pass=True)
        return Refusal(getattr(cause, "strerror", None) or type(cause).__name__, may_pass=True)
    return None if status // 100 == 2 else Refusal(f"it answered {status}", status >= 500 or status in _MAY_PASS)
