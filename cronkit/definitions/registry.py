"""Everything that an app declares."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any

from cronkit.definitions.definition import Definition
from cronkit.durations import format_ms
from cronkit.errors import UsageError

_MOST_DOUBTS = 20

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
        self.sealed = False
        """`cronkit run` has read it, and would not see anything more."""

    def add(self, definition: Definition) -> None:
        if self.sealed:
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

    def __len__(self) -> int:
        return len(self.jobs) + len(self.handlers)

    def definitions(self) -> list[Definition]:
        return [*self.jobs.values(), *self.handlers.values()]

    def doubts(self) -> list[str]:
        """What is allowed, but is probably not what was meant."""
        return [
            f"{one.name!r} ({one.place}): backoff is in seconds, so it waits up to "
            f'{format_ms(max(one.backoff.delays))}. For milliseconds, write delays such as "500ms".'
            for one in self.definitions()
            if one.backoff and one.backoff.looks_like_milliseconds
        ][:_MOST_DOUBTS]
