"""Finding out which app this runner is a version of, and which of its names another app had first."""

import logging
import os
import socket
from collections.abc import Iterable
from pathlib import Path
from zlib import crc32

import msgspec
from msgspec.structs import replace

from cronkit.policy.kinship import Declared, Profile
from cronkit.policy.ownership import (
    Comparison,
    Version,
    compare,
    conflict_with,
    has_gone,
    is_rival,
    new_version,
    was_replaced,
)
from cronkit.policy.retention import KEPT_FOR
from cronkit.policy.runners import RUNNER_TIMEOUT, Conflict, Runner
from cronkit.projects import is_library, project_name, project_root
from cronkit.runner.state.peers import Peers
from cronkit.storage.layout import JOB, digest
from cronkit.storage.runners import declared_jobs
from cronkit.storage.versions import drop_jobs_of, read_versions, save_versions
from cronkit.stores import Row, Store
from cronkit.text import clash_in_words, some_of
from cronkit.worker.protocol import Manifest, Spec

log = logging.getLogger("cronkit")


def _profile_of(manifest: Manifest) -> Profile:
    folder = Path(os.fsdecode(manifest.folder or b".")).resolve()
    root = project_root(folder) if manifest.folder and not is_library(folder) else None
    project = project_name(root) if root else None
    home = digest(project, folder.relative_to(root)) if root and project else digest(socket.gethostname(), folder)
    return Profile(manifest.app, project, home, frozenset(), {})


class Ownership:
    def __init__(self, store: Store, peers: Peers, me: Runner, manifest: Manifest) -> None:
        self.left_to_others: set[str] = set()
        self._others: list[Comparison] = []
        """With every other version that is stored."""
        self._store, self._peers, self._me = store, peers, me
        self._profile = _profile_of(manifest)
        self._mine: Version | None = None
        self._row: Row | None = None
        self._is_stale, self._settled_at = True, 0
        self._said: set[str] = set()

    @property
    def has_others(self) -> bool:
        """Then time alone can change the outcome of a review."""
        return bool(self.left_to_others) or any(found.kinship and not found.other.gone for found in self._others)

    def add(self, specs: Iterable[Spec]) -> None:
        """The app declares these, whether or not this runner takes them."""
        names, modules = dict(self._profile.names), set(self._profile.modules)
        for spec in specs:
            schedule = crc32(f"{spec.plan.schedule} {spec.plan.tz}".encode()) if spec.plan else 0
            names[spec.name] = Declared(spec.code, schedule)
            modules.add(spec.module)
        own = frozenset(name for name in modules if not name.startswith("cronkit."))
        self._profile = profile = replace(self._profile, names=names, modules=own)
        # Replicas on other hosts are of the same version.
        anywhere = profile if profile.project else replace(profile, home="")
        self._me.version = digest(msgspec.msgpack.encode(anywhere, order="deterministic"))
        self._is_stale = True

    def mark_stale(self) -> None:
        self._is_stale = True

    def wait_for_peers(self, now: int) -> None:
        """After an outage or a loss of data every runner looks silent, so nothing is taken over for a moment."""
        self._is_stale, self._settled_at = True, now + RUNNER_TIMEOUT if self._mine else 0

    def review(self, now: int) -> bool:
        """With fresh knowledge of its peers. Returns whether a version of this app has made way for this one."""
        mine = self._register(now)
        conflicts, names, gone, rivals = [], set(), [], list[str]()
        for found in self._others:
            runners = [runner for runner in self._peers.entries if runner.version == found.other.id]
            taken = self._taken_by(runners) if found.contested else ()
            if conflict := conflict_with(mine, self._me, found, runners, taken, now):
                conflicts.append(conflict[0])
                names.update(conflict[1])
                rivals += [found.other.app] if is_rival(mine, self._me, found, runners) else []
            elif now >= self._settled_at and has_gone(mine, found, runners, now):
                gone.append((found, runners))
        if now >= self._settled_at or names >= self.left_to_others:
            if freed := sorted(self.left_to_others - names):
                log.warning("The runners that took %s have gone, so this one takes over.", some_of(freed))
            self.left_to_others, self._me.conflicts = names, tuple(conflicts)
        self._say_what_is_wrong()
        if gone or rivals:
            self._save(replace(mine, rivals=(*mine.rivals, *rivals)), gone, now)
        return any(found.other.app == mine.app and runner.has_exited for found, runners in gone for runner in runners)

    def _taken_by(self, runners: list[Runner]) -> set[str]:
        return declared_jobs(self._store, runners).union(*(runner.handlers for runner in runners))

    def _register(self, now: int) -> Version:
        while self._is_stale or self._mine is None:
            row, stored = read_versions(self._store)
            mine = next((version for version in stored if version.id == self._me.version), None)
            if mine is None or mine.gone:
                mine = self._to_register(mine, stored, now)
                others = [version for version in stored if version.id != mine.id]
                if (row := save_versions(self._store, row, [*others, mine], self._me.id)) is None:
                    continue
            if row != self._row or mine != self._mine:
                here = replace(mine, profile=self._profile)
                self._others = [compare(here, version) for version in stored if version.id != mine.id]
            self._row, self._mine, self._me.app, self._is_stale = row, mine, mine.app, False
        return self._mine

    def _to_register(self, marked_gone: Version | None, stored: list[Version], now: int) -> Version:
        if marked_gone:
            return replace(marked_gone, gone=None, arrived=max(now, *(one.arrived + 1 for one in stored)))
        if self._mine and self._mine.id == self._me.version:  # It was forgotten while silent, or the store lost it.
            return self._mine
        return new_version(self._me.version, self._profile, stored, now)

    def _save(self, mine: Version, gone: list[tuple[Comparison, list[Runner]]], now: int) -> None:
        ids, others = {found.other.id for found, _ in gone}, [found.other for found in self._others]
        present = [one for one in others if one.id not in ids and not one.gone]
        replaced = {found.other.app for found, runners in gone if was_replaced(mine, found, runners, now)}
        for app in replaced - {version.app for version in (mine, *present)}:
            for key in drop_jobs_of(self._store, app, mine.profile.names):
                log.info("%r is no longer declared. Its record is kept for a week.", key.removeprefix(JOB))
        marked = [replace(one, gone=now) for one in others if one.id in ids and one.app != mine.app]
        earlier = [one for one in others if one.gone and now < one.gone + KEPT_FOR]
        save_versions(self._store, self._row, [*present, *earlier, *marked, mine], self._me.id)
        self._is_stale = True

    def _say_what_is_wrong(self) -> None:
        me = self._me
        found = [(me.app, conflict) for conflict in me.conflicts]
        for other in self._peers.others:
            found += [(other.app, one) for one in other.conflicts if one.is_clash and one.version == me.version]
        messages = {_in_words(app, conflict): conflict.is_clash for app, conflict in found}
        for message in messages.keys() - self._said:
            log.log(logging.ERROR if messages[message] else logging.WARNING, "%s", message)
        self._said = set(messages)


def _in_words(app: str, conflict: Conflict) -> str:
    if conflict.is_clash:
        return clash_in_words(conflict.app, app, conflict.names)
    return (
        f"Runners of {conflict.app!r} already take {some_of(conflict.names)}, with other code. If this is a deploy, "
        "this runner takes over when they exit. If it is another app, give it its own namespace."
    )
