"""Forgetting an app that has left a namespace."""

from cronkit.client.jobs.lookup import require_data
from cronkit.errors import NotFound, UsageError
from cronkit.storage.layout import JOB
from cronkit.storage.runners import live_runners
from cronkit.storage.versions import drop_jobs_of, read_versions, save_versions
from cronkit.stores import Store


def retire(store: Store, app: str) -> list[str]:
    stamp = store.read([])[0]
    require_data(store, stamp)
    for runner in live_runners(store, int(stamp.now)):
        if runner.app == app:
            raise UsageError(f"{app!r} has a live runner, on {runner.host} (pid {runner.pid}). Stop its runners first.")
    dropped = [key.removeprefix(JOB) for key in drop_jobs_of(store, app)]
    while True:
        row, versions = read_versions(store)
        kept = [version for version in versions if version.app != app]
        if len(kept) == len(versions) and not dropped:
            apps = {
                one.app + (f" (the project {one.profile.project})" if one.profile.project else "") for one in versions
            }
            known = ", ".join(sorted(apps)) or "none"
            raise NotFound(f"There is no app named {app!r:.80} in this namespace. Its apps are: {known}.")
        if save_versions(store, row, kept):
            return dropped
