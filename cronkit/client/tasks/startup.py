"""Every worker imports the app and runs its `startup` hooks, but the tasks that this code adds are wanted once."""

from collections import Counter

Scope = tuple[str, Counter[str]]
"""A token that all repeats of some code share, and the tasks that this repeat has added so far."""

_scope: Scope | None = None


def begin(token: str) -> None:
    global _scope
    _scope = token, Counter()


def end() -> None:
    global _scope
    _scope = None


def scope() -> Scope | None:
    return _scope
