"""Telling a deploy of an app from a second app in the same namespace, by what their code looks like."""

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
    if one.project and other.project and one.project != other.project:
        return Kinship.UNSURE if one.names == other.names else Kinship.NO  # Unless only the project was renamed.
    shared = one.names.keys() & other.names.keys()
    fewest = min(len(one.names), len(other.names))
    overlaps = len(shared) == fewest or shares_most_names(one, other)
    same_code = sum(one.names[name].code == other.names[name].code for name in shared)
    same = sum(one.names[name] == other.names[name] for name in shared)
    if one.target == other.target:
        if one.home == other.home and (not one.project or 2 * len(shared) >= fewest):
            return Kinship.YES
        if one.names.keys() == other.names.keys() or (overlaps and same_code):
            return Kinship.LIKELY
        return Kinship.UNLIKELY if len(shared) > 1 and not (same_code or overlaps) else Kinship.UNSURE
    # A module that was renamed, or a second way into the same code, such as a web app that embeds a runner.
    if one.modules & other.modules and shared and (same == len(shared) or (overlaps and same_code)):
        return Kinship.LIKELY
    if overlaps and 2 * same > len(shared):
        return Kinship.LIKELY
    return Kinship.UNLIKELY if overlaps and shared else Kinship.NO


def shares_most_names(one: Profile, other: Profile) -> bool:
    return 2 * len(one.names.keys() & other.names.keys()) > len(one.names.keys() | other.names.keys())


def disagree(one: Profile, other: Profile) -> bool:
    """Whether they differ in more than two versions that serve side by side for long would."""
    pairs = [(one.names[name], other.names[name]) for name in one.names.keys() & other.names.keys()]
    return any(a.schedule != b.schedule for a, b in pairs) or all(a.code != b.code for a, b in pairs)
