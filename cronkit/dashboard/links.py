"""Addresses within the dashboard. They are relative, so they hold behind any prefix or proxy."""

import re
from urllib.parse import urlencode

from starlette.requests import Request

HOME = "./"
_OWN_PAGE = re.compile(r"(\./|job|tasks?|runners)(\?[!-~]*)?")


def link(page: str, /, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{page}?{given}" if given else page


def own_path(request: Request) -> str:
    """The path after the prefix that the dashboard is mounted at."""
    path: str = request.scope["path"]
    return path.removeprefix(request.scope.get("root_path", "") + "/").removeprefix("/")


def here(request: Request) -> str:
    return link(own_path(request) or HOME, **request.query_params)


def way_back(request: Request) -> str:
    """The page that a form was on. It is never another site."""
    back = request.query_params.get("back", "")
    return back if _OWN_PAGE.fullmatch(back) else HOME
