"""Recognising the places where a local file does not outlive a deploy, or is not shared between replicas."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

_PLATFORMS = {
    "Kubernetes": ["KUBERNETES_SERVICE_HOST"],
    "ECS": ["ECS_CONTAINER_METADATA_URI", "ECS_CONTAINER_METADATA_URI_V4"],
    "Cloud Run": ["K_SERVICE", "CLOUD_RUN_JOB", "CLOUD_RUN_WORKER_POOL"],
    "Lambda": ["AWS_LAMBDA_FUNCTION_NAME"],
    "Heroku": ["DYNO"],
    "Fly": ["FLY_APP_NAME"],
    "Render": ["RENDER", "RENDER_SERVICE_ID", "RENDER_INSTANCE_ID"],
    "Railway": ["RAILWAY_ENVIRONMENT", "RAILWAY_ENVIRONMENT_NAME", "RAILWAY_PROJECT_ID", "RAILWAY_REPLICA_ID"],
    "Nomad": ["NOMAD_ALLOC_ID"],
    "Azure Container Apps": ["CONTAINER_APP_NAME", "CONTAINER_APP_JOB_NAME"],
}
_SHELLS = {"sh", "ash", "bash", "dash"}
_LAUNCHERS = {"tini", "tini-static", "docker-init", "dumb-init", "catatonit", "podman-init", "su", "runuser"}
_LAUNCHERS |= {"uv", "poetry", "pdm", "cronkit", "cronkit.launch.reload_child", "gunicorn", "uvicorn", "uwsgi"}


def why_it_would_not_last(file: Path) -> str | None:
    for platform, variables in _PLATFORMS.items():
        for variable in filter(os.environ.get, variables):
            return f"on {platform} ({variable} is set) each replica would get its own SQLite file and run every job"
    if not os.path.exists(file) and (link := _release_link(file.resolve())):
        return f"{link} points to a release's folder, so each deploy would start with an empty SQLite file"
    if _is_containers_main_process() and not _is_on_volume(file.resolve()):
        return (
            f"this is a container's main process, where {file.parent} is not on a volume. Each container would "
            "start with an empty SQLite file, and run every job"
        )
    return None


def _release_link(file: Path) -> Path | None:
    """As Capistrano and its like lay a server out: `current` leads to one of the `releases`."""
    for folder in file.parents:
        for link in (folder.parent / "current", folder.parent.parent / "current"):
            if os.path.islink(link) and os.path.realpath(link) == str(folder):
                return link
    return None


def _is_containers_main_process() -> bool:
    """Whether only launchers stand between process 1 and this one. A shell that someone types in is not one."""
    with suppress(psutil.Error):
        chain = [psutil.Process()]
        while (parent := chain[-1].parent()) and _is_launcher(parent.cmdline()):
            chain.append(parent)
        return chain[-1].pid == 1
    return False


def _is_launcher(command: list[str]) -> bool:
    words = [os.path.basename(word) for word in command if not word.startswith("-")]
    if words and words[0].startswith("python"):
        del words[0]
    return bool(words) and (words[0] in _LAUNCHERS or (words[0] in _SHELLS and len(words) > 1))


def _is_on_volume(file: Path) -> bool:
    mounts = [mount for mount in psutil.disk_partitions(all=True) if file.is_relative_to(mount.mountpoint)]
    mount = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return mount is not None and mount.mountpoint != "/" and mount.fstype != "tmpfs"
