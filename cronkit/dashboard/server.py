"""Serving the dashboard by itself."""

import socket
from collections.abc import Callable, Iterable

import uvicorn

from cronkit import App, CronkitError, UsageError
from cronkit.dashboard.access import is_loopback
from cronkit.dashboard.site import create_dashboard
from cronkit.dashboard.tokens import Token

_SHUTDOWN_SECONDS = 5


def serve(
    app: App, host: str, port: int, token: str | None, hosts: Iterable[str], on_listening: Callable[[str], object]
) -> None:
    if token is None and not is_loopback(host):
        raise UsageError(
            f"Other machines can reach {host!r}, so the dashboard needs a token there. "
            "Set CRONKIT_DASHBOARD_TOKEN, or leave out --host."
        )
    auth = None if token is None else Token(token)
    site = create_dashboard(app, auth=auth or "loopback", hosts=[*hosts, *([host] if host and ":" not in host else [])])
    config = uvicorn.Config(
        site, log_level="warning", proxy_headers=False, ws="none", timeout_graceful_shutdown=_SHUTDOWN_SECONDS
    )
    family, shown = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise CronkitError(f"Cannot listen on {shown}:{port}: {error.strerror}. Change --host or --port.") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio sets it only on sockets that it made.
        on_listening(f"http://{shown}:{listener.getsockname()[1]}/")
        uvicorn.Server(config).run([listener])
