"""Which app a job's or a handler's name belongs to, where several use one namespace: the one that had it first.

Where their code does not settle whether two are one app, time does, since a deploy's old runners soon exit.
"""

from itertools import chain, count
from typing import NamedTuple

from msgspec import Struct

from cronkit.durations import MINUTE
from cronkit.policy.kinship import Kinship, Profile, disagree, kinship, shares_most_names
from cronkit.policy.runners import Conflict, Runner
from cronkit.policy.status import is_recent

LONGEST_DEPLOY = 5 * MINUTE
_MOST_NAMED = 100


class Version(Struct, frozen=True, array_like=True):
    """One version of an app's code, as the store remembers it."""

    id: str
    app: str
    """Its target, with a number if another app has that too. Jobs' records have the same."""
    created: int
    app_created: int
    profile: Profile
    since: dict[str, int]
    """When the app first declared each name, where that was after it was created."""

    def seniority(self, name: str) -> tuple[int, int, str]:
        return self.since.get(name, self.app_created), self.created, self.id


def new_version(id: str, profile: Profile, stored: list[Version], now: int) -> Version:
    def closeness(version: Version) -> tuple[Kinship, bool, int]:
        same = len(profile.names.items() & version.profile.names.items())
        return kinship(profile, version.profile), version.profile.target == profile.target, same

    now = max([now, *(version.created + 1 for version in stored)])
    closest = max(stored, key=closeness, default=None)
    earlier = closest if closest and kinship(profile, closest.profile) >= Kinship.LIKELY else None
    if earlier and earlier.profile.target == profile.target:
        app, app_created = earlier.app, earlier.app_created
    else:
        names = chain([profile.target], (f"{profile.target}~{number}" for number in count(2)))
        app, app_created = next(name for name in names if all(name != version.app for version in stored)), now
    since = {
        name: earlier.seniority(name)[0] if earlier and name in earlier.profile.names else now for name in profile.names
    }
    return Version(id, app, now, app_created, profile, {name: at for name, at in since.items() if at != app_created})


class Comparison(NamedTuple):
    """What can be said of another version from the two profiles alone."""

    other: Version
    kinship: Kinship
    theirs: list[str]
    """The shared names that it had first."""
    disagree: bool
    may_be_predecessor: bool


def compare(mine: Version, other: Version) -> Comparison:
    a, b = mine.profile, other.profile
    theirs = sorted(name for name in a.names.keys() & b.names.keys() if other.seniority(name) < mine.seniority(name))
    kin = kinship(a, b)
    may_be_predecessor = kin > Kinship.NO and (a.target == b.target or shares_most_names(a, b))
    return Comparison(other, kin, theirs, disagree(a, b), may_be_predecessor)


def conflict_with(mine: Version, found: Comparison, runners: list[Runner], now: int) -> Conflict | None:
    """`runners` are the entries of the other version, live or not. With a conflict, `found.theirs` are left to it."""
    kin = found.kinship
    if not found.theirs or kin is Kinship.YES or (kin is Kinship.LIKELY and not found.disagree):
        return None
    together = max((runner.seen for runner in runners), default=0) - mine.created
    is_clash = kin is Kinship.NO or together > (0 if kin is Kinship.UNLIKELY else LONGEST_DEPLOY)
    if is_clash:
        applies = kin is Kinship.NO or any(is_recent(runner, now) for runner in runners)
    else:
        applies = kin is not Kinship.LIKELY and any(runner.is_live(now) and not runner.draining for runner in runners)
    return Conflict(found.other.app, found.other.id, tuple(found.theirs[:_MOST_NAMED]), is_clash) if applies else None


def is_superseded(mine: Version, found: Comparison, runners: list[Runner], now: int) -> bool:
    """For a version with no conflict: whether this one has taken its place. An app that dies was not replaced."""
    if any(runner.is_live(now) for runner in runners):
        return False
    if found.other.app == mine.app:
        return True
    is_new = found.other.created < mine.app_created and now < mine.app_created + LONGEST_DEPLOY
    may_overlap = found.kinship is not Kinship.UNLIKELY
    made_way = all(runner.seen < mine.app_created or (may_overlap and runner.has_exited) for runner in runners)
    return found.may_be_predecessor and is_new and made_way
