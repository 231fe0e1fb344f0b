"""The web dashboard, as an ASGI app. It is built on `App`'s public calls, so it needs only the store."""

from importlib.util import find_spec

from cronkit.errors import UsageError

if _missing := [name for name in ("jinja2", "starlette", "uvicorn") if find_spec(name) is None]:
    raise UsageError(
        f"The dashboard needs {', '.join(_missing)}. Install cronkit with its `dashboard` extra: "
        "from its checkout, pip install '.[dashboard]'"
    )

from cronkit.dashboard.site import create_dashboard
from cronkit.dashboard.tokens import Token

__all__ = ["Token", "create_dashboard"]
