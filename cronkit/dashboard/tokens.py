"""Signing in with a shared secret."""

import hmac
import time
from urllib.parse import parse_qs

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from cronkit import UsageError
from cronkit.dashboard.links import here, own_path, way_back
from cronkit.dashboard.rendering import render

SHORTEST, LONGEST = 16, 512
SESSION_SECONDS = 12 * 3600
_LARGEST_FORM = 4096


class Token:
    """People type the secret once and get a signed cookie. Programs send it as `Authorization: Bearer`."""

    def __init__(self, secret: str) -> None:
        usable = isinstance(secret, str) and secret.isascii() and secret.isprintable()
        if not usable or not SHORTEST <= len(secret.strip()) <= LONGEST:
            raise UsageError(
                f"A dashboard token is {SHORTEST} to {LONGEST} printable ASCII characters. "
                "Make one with: openssl rand -hex 24"
            )
        self._secret = secret.strip().encode()
        self._cookie = "cronkit_" + self._sign("cookie")[:8]  # Dashboards on one host share a cookie jar.

    async def challenge(self, request: Request) -> Response | None:
        """None if the request may go on."""
        if request.method == "POST" and own_path(request) == "sign-in":
            return await self._sign_in(request)
        scheme, _, offered = request.headers.get("authorization", "").partition(" ")
        if (scheme.lower() == "bearer" and self._matches(offered)) or self._has_session(request):
            return None
        return _form(request, here(request) if request.method == "GET" else way_back(request), wrong=False)

    async def _sign_in(self, request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > _LARGEST_FORM:
                break
        if not self._matches(parse_qs(body.decode("latin-1")).get("token", [""])[0]):
            return _form(request, way_back(request), wrong=True)
        response = RedirectResponse(way_back(request), 303)
        until = str(int(time.time()) + SESSION_SECONDS)
        response.set_cookie(
            self._cookie,
            f"{until}.{self._sign(until)}",
            max_age=SESSION_SECONDS,
            path=None,  # The browser then keeps it to the dashboard's prefix.
            httponly=True,
            secure=request.headers.get("origin", "").startswith("https:"),
        )
        return response

    def _has_session(self, request: Request) -> bool:
        until, _, signature = request.cookies.get(self._cookie, "").partition(".")
        signed = hmac.compare_digest(signature.encode(), self._sign(until).encode())
        return signed and until.isdecimal() and int(until) > time.time()

    def _matches(self, offered: str) -> bool:
        return hmac.compare_digest(offered.strip().encode(), self._secret)

    def _sign(self, text: str) -> str:
        return hmac.new(self._secret, text.encode(), "sha256").hexdigest()


def _form(request: Request, back: str, *, wrong: bool) -> Response:
    response = render(request, "sign_in.html", 401, back=back, wrong=wrong)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response
