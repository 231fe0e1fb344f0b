"""Everything that an app declares."""

import inspect
import os
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager, contextmanager
from itertools import islice
from typing import Any

from cronkit.definitions.definition import Definition
from cronkit.definitions.hooks import EventName
from cronkit.definitions.mistakes import likely_mistakes
from cronkit.definitions.parameters import taking_one
from cronkit.errors import UsageError

_MOST_WARNINGS = 20
_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep

Around = Callable[..., AbstractContextManager[Any] | AbstractAsyncContextManager[Any]]


class Registry:
    def __init__(self) -> None:
        self.jobs: dict[str, Definition] = {}
        self.handlers: dict[str, Definition] = {}
        self.hooks: dict[str, list[Callable[..., Any]]] = {}
        """By event. Each takes the `Event`."""
        self.arounds: list[Around] = []
        """Outermost first. Each takes the `Context`."""
        self.around_functions: list[Callable[..., Any]] = []
        """As the user wrote them, which is the form that another process can import."""
        self.folder: str | None = None
        """That of the first file which declared anything."""
        self._sealed = False

    def seal(self) -> None:
        """`cronkit run` has read the jobs and handlers, and would not see any more."""
        self._sealed = True

    def add(self, definition: Definition) -> None:
        if self._sealed:
            raise UsageError(
                f"{definition.name!r} ({definition.place}) is declared too late for `cronkit run`, which reads the "
                "jobs once the app is imported. Declare it on import, or store a task with app.tasks.add(cron=...)."
            )
        if earlier := self.jobs.get(definition.name) or self.handlers.get(definition.name):
            raise UsageError(
                f"The name {definition.name!r} is declared twice: at {earlier.place} and at {definition.place}. "
                "Rename one of them, or import that module only once."
            )
        (self.handlers if definition.schedule is None else self.jobs)[definition.name] = definition
        if self.folder is None and not (file := definition.place.rpartition(":")[0]).startswith((_OUR_FOLDER, "<")):
            self.folder = os.path.dirname(os.path.abspath(file))

    def add_hook(self, event: EventName, fn: Callable[..., Any]) -> None:
        hook = taking_one(fn, f"The {event} hook", "event")
        self.hooks.setdefault(event, []).append(hook)

    def add_around(self, fn: Callable[..., Any], *, outermost: bool = False) -> None:
        manager: Callable[..., Any] = fn
        if inspect.isgeneratorfunction(fn):
            manager = contextmanager(fn)
        elif inspect.isasyncgenfunction(fn):
            manager = asynccontextmanager(fn)
        position = 0 if outermost else len(self.arounds)
        self.arounds.insert(position, taking_one(manager, "@app.around", "ctx"))
        self.around_functions.insert(position, fn)

    def __len__(self) -> int:
        return len(self.jobs) + len(self.handlers)

    def definitions(self) -> list[Definition]:
        return [*self.jobs.values(), *self.handlers.values()]

    def warnings(self) -> list[str]:
        return list(islice(likely_mistakes(self.definitions()), _MOST_WARNINGS))
