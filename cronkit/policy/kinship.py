"""Telling a deploy of an app from a second app in the same namespace, by what their code looks like."""

from collections.abc import Iterable
from enum import IntEnum

from msgspec import Struct


class Declared(Struct, frozen=True, array_like=True, gc=False):
    """A job or a handler, as checksums."""

    code: int
    schedule: int


class Profile(Struct, frozen=True, array_like=True):
    target: str
    project: str | None
    """The name in its pyproject.toml."""
    home: str
    """A digest of where its code is: the place in the project, or with no project the host and the folder."""
    modules: frozenset[str]
    names: dict[str, Declared]


class Kinship(IntEnum):
    """Whether two profiles are of one app."""

    NO = 0
    UNLIKELY = 1
    UNSURE = 2
    LIKELY = 3
    YES = 4


def kinship(one: Profile, other: Profile) -> Kinship:
    shared = one.names.keys() & other.names.keys()
    has_same_names = one.names.keys() == other.names.keys()
    overlaps = len(shared) == min(len(one.names), len(other.names)) or shares_most_names(one, other)
    same_code = sum(one.names[name].code == other.names[name].code for name in shared)
    same = count_identical(one, other)
    if one.project and other.project and one.project != other.project:
        if not has_same_names or disagree(one, other, shared):
            return Kinship.NO
        return Kinship.UNSURE if same == len(shared) else Kinship.UNLIKELY  # The project may have been renamed.
    if one.target == other.target:
        is_unlike = len(shared) > 1 and not (same_code or overlaps)
        if one.home == other.home:  # Copies of a template can have that much in common.
            return Kinship.LIKELY if one.project and is_unlike else Kinship.YES
        if not shared:
            return Kinship.NO
        if (overlaps and same_code) or (has_same_names and len(shared) == 1):
            return Kinship.LIKELY
        return Kinship.UNLIKELY if is_unlike else Kinship.UNSURE
    # A module that was renamed, or a second way into the same code, such as a web app that embeds a runner.
    if one.modules & other.modules and shared and (same == len(shared) or (overlaps and same_code)):
        return Kinship.LIKELY
    if overlaps and 2 * same > len(shared):
        return Kinship.LIKELY
    is_one_project = one.project is not None and one.project == other.project
    if is_one_project and shared and (same_code or overlaps):
        return Kinship.UNSURE
    return Kinship.UNLIKELY if shared and (overlaps or same or is_one_project) else Kinship.NO


def count_identical(one: Profile, other: Profile) -> int:
    return sum(other.names.get(name) == declared for name, declared in one.names.items())


def shares_most_names(one: Profile, other: Profile) -> bool:
    return 2 * len(one.names.keys() & other.names.keys()) > len(one.names.keys() | other.names.keys())


def disagree(one: Profile, other: Profile, names: Iterable[str]) -> bool:
    """Whether they differ over these in more than two versions that serve side by side for long would."""
    pairs = [(one.names[name], other.names[name]) for name in names]
    return any(a.schedule != b.schedule for a, b in pairs) or all(a.code != b.code for a, b in pairs)
