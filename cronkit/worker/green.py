"""What differs where gevent has replaced threads with greenlets."""

import asyncio
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def current_greenlet() -> Any:
    """None where threads are real."""
    module = sys.modules.get("greenlet")
    return one if module and id(one := module.getcurrent()) == threading.get_ident() else None


@contextmanager
def loop_hidden_from_other_greenlets() -> Iterator[None]:
    """asyncio notes its running loop by real thread, so every greenlet would seem to be inside this one's."""
    if (mine := current_greenlet()) is None:
        yield
        return
    module, hidden = sys.modules["greenlet"], asyncio._get_running_loop()

    def on_switch(event: str, greenlets: tuple[Any, Any]) -> None:
        nonlocal hidden
        if mine in greenlets:
            running = asyncio._get_running_loop()
            asyncio._set_running_loop(hidden)
            hidden = running
        if previous:
            previous(event, greenlets)

    asyncio._set_running_loop(None)
    previous = module.settrace(on_switch)
    try:
        yield
    finally:
        if module.gettrace() is on_switch:
            module.settrace(previous)
        mine = None
        asyncio._set_running_loop(hidden)
