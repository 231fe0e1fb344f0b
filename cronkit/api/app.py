"""The application object, and the default one."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from cronkit.api.hosting import Hosting
from cronkit.api.reading import Reading
from cronkit.api.steering import Steering

if TYPE_CHECKING:
    from cronkit.api.aio import AsyncApp
    from cronkit.api.tasks import Tasks


class App(Hosting, Reading, Steering):
    """A set of jobs and task handlers, and the store that coordinates them. Creating one opens no connection."""

    @cached_property
    def tasks(self) -> Tasks:
        """Add, find and cancel stored tasks."""
        from cronkit.api.tasks import Tasks

        return Tasks(self)

    @cached_property
    def aio(self) -> AsyncApp:
        """The async twin of every call."""
        from cronkit.api.aio import AsyncApp

        return AsyncApp(self)


default_app = App()
