"""Django: set-up before the app is imported, and fresh database connections for each attempt."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager, contextmanager

from cronkit.application import App
from cronkit.errors import UsageError

try:
    import django
    from asgiref.sync import ThreadSensitiveContext, sync_to_async
    from django.db import connections
except ModuleNotFoundError as error:
    raise UsageError(
        f"Django is needed, but cannot be imported ({error}). "
        "Run `pip install django`, or unset DJANGO_SETTINGS_MODULE if this is not a Django project."
    ) from None


def set_up() -> None:
    django.setup()


def manage_connections(app: App) -> None:
    """Give each attempt database connections of its own. `cronkit run` calls this; an embedded app does so itself."""
    if _around not in app.registry.around_functions:
        # Outermost, so that a transaction which the user's own `around` opens has ended before the close.
        app.registry.add_around(_around, outermost=True)


@contextmanager
def fresh_connections() -> Iterator[None]:
    """Close this thread's connections before and after, whatever CONN_MAX_AGE says: the thread may never run again."""
    connections.close_all()
    try:
        yield
    finally:
        connections.close_all()


@asynccontextmanager
async def _own_orm_thread() -> AsyncIterator[None]:
    """As for an ASGI request. On the shared thread, one attempt would close the connection that another is using."""
    async with ThreadSensitiveContext():
        try:
            yield
        finally:
            await sync_to_async(connections.close_all)()


def _around() -> AbstractContextManager[None] | AbstractAsyncContextManager[None]:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return fresh_connections()
    return _own_orm_thread()
