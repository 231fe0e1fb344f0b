"""Everything that an app declares."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any

from cronkit.definitions.definition import Definition
from cronkit.errors import UsageError

Around = Callable[..., AbstractContextManager[Any] | AbstractAsyncContextManager[Any]]


class Registry:
    def __init__(self) -> None:
        self.jobs: dict[str, Definition] = {}
        self.handlers: dict[str, Definition] = {}
        self.hooks: dict[str, list[Callable[..., Any]]] = {}
        """By event. Each takes the `Event`."""
        self.arounds: list[Around] = []
        """Outermost first. Each takes the `Context`."""

    def add(self, definition: Definition) -> None:
        if earlier := self.jobs.get(definition.name) or self.handlers.get(definition.name):
            raise UsageError(
                f"The name {definition.name!r} is declared twice: at {earlier.place} and at {definition.place}. "
                "Rename one of them, or import that module only once."
            )
        (self.handlers if definition.schedule is None else self.jobs)[definition.name] = definition
