"""Which app a job's or a handler's name belongs to, where several use one namespace: the one that had it first.

Where their code does not settle whether two are one app, time does, since a deploy's old runners soon exit.
"""

from collections.abc import Container
from itertools import chain, count
from typing import NamedTuple

from msgspec import Struct

from cronkit.durations import MINUTE
from cronkit.policy.deploys import LONGEST_DEPLOY
from cronkit.policy.kinship import Kinship, Profile, count_identical, disagree, kinship, shares_most_names
from cronkit.policy.runners import Conflict, Runner
from cronkit.policy.status import is_recent

_SHORT_DEPLOY = MINUTE
_MOST_NAMED = 100


class Version(Struct, frozen=True, array_like=True):
    """One version of an app's code, as the store remembers it."""

    id: str
    app: str
    """Its target, with its project or a number if another app has that too. Jobs' records have the same."""
    created: int
    app_created: int
    profile: Profile
    since: dict[str, int]
    """When the app first declared each name, where that was after it was created."""
    unchanged_since: int
    """When the first of its line was created that it does not disagree with."""
    arrived: int
    """When its app was created, or came back after it had gone."""
    rivals: tuple[str, ...] = ()
    """The apps that time has shown to be others."""
    gone: int | None = None
    """When a later app found it gone. It keeps its place, in case it was only down."""

    def seniority(self, name: str) -> tuple[int, int, int]:
        return self.since.get(name, self.app_created), self.unchanged_since, self.created


def new_version(id: str, profile: Profile, stored: list[Version], now: int) -> Version:
    def closeness(version: Version) -> tuple[Kinship, bool, bool, int]:
        other = version.profile
        return (
            kinship(profile, other),
            not version.gone,
            other.target == profile.target,
            count_identical(profile, other),
        )

    now = max([now, *(version.created + 1 for version in stored)])
    closest = max(stored, key=closeness, default=None)
    earlier = closest if closest and kinship(profile, closest.profile) >= Kinship.LIKELY else None
    if earlier and earlier.profile.target == profile.target:
        app, app_created, arrived = earlier.app, earlier.app_created, now if earlier.gone else earlier.arrived
    else:
        suffixes = chain(filter(None, [profile.project]), count(2))
        names = chain([profile.target], (f"{profile.target}~{suffix}" for suffix in suffixes))
        app = next(name for name in names if all(name != version.app for version in stored))
        app_created = arrived = now
    kept = profile.names.keys() & earlier.profile.names.keys() if earlier else set()
    since = {name: earlier.seniority(name)[0] if earlier and name in kept else now for name in profile.names}
    since = {name: at for name, at in since.items() if at != app_created}
    unchanged_since = earlier.unchanged_since if earlier and not disagree(profile, earlier.profile, kept) else now
    return Version(
        id, app, now, app_created, profile, since, unchanged_since, arrived, earlier.rivals if earlier else ()
    )


class Comparison(NamedTuple):
    """What can be said of another version from the two profiles alone."""

    other: Version
    kinship: Kinship
    contested: list[str]
    """The shared names that it had first, unless the two are surely one app."""
    may_be_predecessor: bool
    has_same_function: bool
    looks_unlike: bool
    """Time has only to confirm that it is another app."""


def compare(mine: Version, other: Version) -> Comparison:
    a, b = mine.profile, other.profile
    kin = Kinship.NO if other.app in mine.rivals else kinship(a, b)
    if other.gone:
        kin = max(kin, Kinship.UNLIKELY)
    shared = a.names.keys() & b.names.keys() if kin < Kinship.YES else set()
    contested = sorted(name for name in shared if other.seniority(name) < mine.seniority(name))
    has_same = count_identical(a, b) > 0
    was_moved = shares_most_names(a, b) or (has_same and not a.modules & b.modules)
    may_be_predecessor = kin > Kinship.NO and (a.target == b.target or was_moved)
    is_all_other_code = len(shared) > 1 and all(a.names[name].code != b.names[name].code for name in shared)
    return Comparison(other, kin, contested, may_be_predecessor, has_same, kin is Kinship.UNLIKELY or is_all_other_code)


def conflict_with(
    mine: Version, me: Runner, found: Comparison, runners: list[Runner], taken: Container[str], now: int
) -> tuple[Conflict, list[str]] | None:
    """With all the names to leave to it. `runners` are its entries, live or not, and `taken` are what those take."""
    kin = found.kinship
    names = [name for name in found.contested if kin is Kinship.NO or name in taken]
    if not names or (kin is Kinship.LIKELY and not disagree(mine.profile, found.other.profile, names)):
        return None
    longest = max((_time_together(mine, me, runner) for runner in runners), default=0)
    patience = LONGEST_DEPLOY
    if found.looks_unlike and kin is not Kinship.LIKELY:
        patience = 0 if kin is Kinship.UNLIKELY else _SHORT_DEPLOY
    is_clash = kin is Kinship.NO or longest > patience
    if is_clash:
        applies = kin is Kinship.NO or any(runner.once or is_recent(runner, now) for runner in runners)
    else:
        applies = kin is not Kinship.LIKELY and any(runner.is_live(now) and not runner.draining for runner in runners)
    return (Conflict(found.other.app, found.other.id, tuple(names[:_MOST_NAMED]), is_clash), names) if applies else None


def is_rival(mine: Version, me: Runner, found: Comparison, runners: list[Runner]) -> bool:
    """Whether one that looked like another app has now stayed too long to be anything else."""
    has_stayed = any(_time_together(mine, me, runner) > LONGEST_DEPLOY for runner in runners)
    return found.looks_unlike and has_stayed and found.other.app not in (mine.app, *mine.rivals)


def _time_together(mine: Version, me: Runner, other: Runner) -> int:
    """Runners that run once are never live together for long, so for them it is enough to take turns."""
    return other.seen - (mine.created if me.once or other.once else max(mine.created, other.started))


def has_gone(mine: Version, found: Comparison, runners: list[Runner], now: int) -> bool:
    """For a version with no conflict. One of the same app is then forgotten, and one of an earlier app is marked."""
    if found.other.gone or any(runner.is_live(now) for runner in runners):
        return False
    is_earlier = found.kinship > Kinship.NO and found.other.arrived < mine.arrived
    return found.other.app == mine.app or is_earlier


def was_replaced(mine: Version, found: Comparison, runners: list[Runner], now: int) -> bool:
    """For an app that has gone: whether it went as a deploy's old runners do, so that its other jobs were dropped."""
    may_overlap = found.kinship is not Kinship.UNLIKELY
    made_way = all(
        runner.seen < mine.arrived or (may_overlap and (runner.has_exited or found.has_same_function))
        for runner in runners
    )
    return found.may_be_predecessor and made_way and now < mine.arrived + LONGEST_DEPLOY
