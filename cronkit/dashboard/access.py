"""What every request must pass, and the headers that every response carries."""

import inspect
import re
from collections.abc import Awaitable, Callable, Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Literal

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cronkit import UsageError
from cronkit.dashboard.links import own_path
from cronkit.dashboard.tokens import Token

Auth = Token | Callable[[Request], bool | Awaitable[bool]] | Literal["loopback", "external"]

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # With no-referrer, browsers blank the Origin of the page's own forms.
    "X-Content-Type-Options": "nosniff",
}
_HOST = re.compile(r"(?:\[(?P<address>[0-9a-f:.]+)\]|(?P<name>[a-z0-9_.-]+))(?::[0-9]{1,5})?")
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")


class AccessControl:
    def __init__(self, app: ASGIApp, auth: Auth, hosts: frozenset[str]) -> None:
        self._app, self._auth, self._hosts = app, auth, hosts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        is_asset = own_path(request).startswith("static/")

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = {"Cache-Control": "no-cache" if is_asset else "no-store"}
                MutableHeaders(scope=message).update(_HEADERS | caching)
            await send(message)

        refusal = self._unknown_host(request) or _other_site(request)
        if refusal is None and not is_asset:  # The sign-in page needs its style sheet.
            refusal = await self._stranger(request)
        await (refusal or self._app)(scope, receive, send_with_headers)

    def _unknown_host(self, request: Request) -> Response | None:
        """Another site can point a name of its own at this server, but it cannot be served from an address."""
        host = _host_name(request.headers.get("host", ""))
        if host and (host == "localhost" or host in self._hosts or _address(host)):
            return None
        return _refuse(
            f"The dashboard does not answer to the name {host!r}. If that name is yours, "
            "add it with --allow-host, or to create_dashboard's hosts."
        )

    async def _stranger(self, request: Request) -> Response | None:
        auth = self._auth
        if isinstance(auth, Token):
            return await auth.challenge(request)
        if isinstance(auth, str):
            if auth == "external" or _is_local(request):
                return None
            return _refuse("This dashboard serves only its own machine, and not through a proxy. Give it a token.")
        verdict = await run_in_threadpool(auth, request)
        allowed = await verdict if inspect.isawaitable(verdict) else verdict
        # Only True counts, since a function that returns an error response means no.
        return None if allowed is True else _refuse("You are not allowed to use this dashboard.")


def check_auth(auth: Auth | None) -> Auth:
    if auth is not None and (isinstance(auth, Token) or callable(auth) or auth in ("loopback", "external")):
        return auth
    raise UsageError(
        "Choose who may use the dashboard: auth=Token(secret), auth=a function that takes the request and returns "
        'True, auth="loopback" for this machine only, or auth="external" if something in front authenticates.'
    )


def read_hosts(hosts: Iterable[str]) -> frozenset[str]:
    names = set()
    for host in [hosts] if isinstance(hosts, str) else hosts:
        if not (name := isinstance(host, str) and _host_name(host)):
            raise UsageError("An allowed host is one name, such as cron.example.com, with no scheme, path or wildcard")
        names.add(name)
    return frozenset(names)


def is_loopback(host: str) -> bool:
    return host == "localhost" or bool((address := _address(host)) and address.is_loopback)


def _other_site(request: Request) -> Response | None:
    """Reads are checked too, because a host application's CORS settings could otherwise hand the pages out."""
    origin, relation = request.headers.get("origin"), request.headers.get("sec-fetch-site")
    if origin is None and request.method in ("GET", "HEAD"):
        return None
    if relation:  # Browsers send this only over HTTPS and to loopback. It holds even if a proxy rewrites Host.
        if relation == "same-origin":
            return None
    elif origin and origin.partition("://")[2].lower() == request.headers["host"].lower():
        return None
    return _refuse("This request did not come from the dashboard's own pages: its Origin is missing or different.")


def _is_local(request: Request) -> bool:
    proxied = any(header in request.headers for header in _PROXY_HEADERS)
    return request.client is not None and is_loopback(request.client.host) and not proxied


def _host_name(host: str) -> str:
    match = _HOST.fullmatch(host.lower())
    return (match["address"] or match["name"]) if match else ""


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def _refuse(reason: str) -> Response:
    return PlainTextResponse(reason, 403)
