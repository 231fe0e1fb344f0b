"""The SQLite file that is used when no URL is given."""

import os
import shlex
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from cronkit import App, UsageError
from cronkit.stores import resolve_url
from tests.support import require
from tests.support.fleet import CRONKIT

JOBS = """
from cronkit import app

app.task("greet")(lambda: print("greeted"))
"""


def make(root, *paths):
    for path in (root / path for path in paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(JOBS if path.name == "jobs.py" else "")


@pytest.fixture
def folder_for(tmp_path, monkeypatch):
    def folder_for(here, code=None):
        (tmp_path / here).mkdir(parents=True, exist_ok=True)
        monkeypatch.chdir(tmp_path / here)
        file = Path(resolve_url(None, code and str(tmp_path / code)).removeprefix("sqlite:///"))
        return str(file.parents[1].relative_to(tmp_path))

    return folder_for


@pytest.mark.parametrize("marker", ["pyproject.toml", "setup.py", "manage.py", ".git"])
def test_every_folder_of_a_project_gives_its_root(tmp_path, folder_for, marker):
    make(tmp_path, f"shop/{marker}", "shop/inner/pyproject.toml")
    assert folder_for("shop") == folder_for("shop/a") == folder_for("shop/b/c", code="shop/src") == "shop"
    assert folder_for("shop/inner/a") == "shop/inner"


def test_a_project_inside_a_repository_has_one_store_from_both(tmp_path, folder_for):
    make(tmp_path, "repo/.git", "repo/backend/manage.py")
    assert folder_for("repo", code="repo/backend") == folder_for("repo/backend", code="repo/backend") == "repo/backend"
    make(tmp_path, "repo/backend/.cronkit/cronkit.db")
    assert folder_for("repo") == "repo/backend"


def test_with_no_marker_the_code_says_where_the_project_is(tmp_path, folder_for):
    make(tmp_path, "shop/app/__init__.py")
    assert folder_for("shop/a", code="shop/app") == folder_for("shop/b", code="shop/app") == "shop"
    assert folder_for("state", code="shop/app") == "state"
    make(tmp_path, "shop/.cronkit/cronkit.db")
    assert folder_for("shop/c") == folder_for("state", code="shop/app") == "shop"


def test_a_store_that_exists_is_kept_and_two_are_refused(tmp_path, folder_for):
    make(tmp_path, "shop/pyproject.toml", "shop/deploy/worker/.cronkit/cronkit.db")
    assert folder_for("shop") == folder_for("shop/web", code="shop") == "shop/deploy/worker"
    make(tmp_path, "shop/web/.cronkit/cronkit.db")
    for here in ("shop", "shop/web"):
        with pytest.raises(UsageError, match=r"several.*worker.*web.*CRONKIT_URL"):
            folder_for(here, code="shop")
    assert folder_for("shop/web", code="shop/web") == "shop/web", "each app of a repository may have its own"


def test_a_home_or_a_shared_folder_is_no_project(tmp_path, folder_for, monkeypatch):
    make(tmp_path, "home/.git", "home/.cronkit/cronkit.db", "shared/.cronkit/cronkit.db")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "shared").chmod(0o1777)
    assert (folder_for("home/a"), folder_for("shared/a")) == ("home/a", "shared/a")


def test_a_release_folder_is_refused_unless_its_store_lies_outside(tmp_path, folder_for):
    make(tmp_path, "releases/2/pyproject.toml", "shared/x")
    (tmp_path / "current").symlink_to("releases/2")
    with pytest.raises(UsageError, match=r"current points to.*redis://.*sqlite:///"):
        folder_for("current")
    (tmp_path / "current/.cronkit").symlink_to(tmp_path / "shared")
    assert folder_for("current") == "releases/2"


def test_a_task_that_is_added_in_one_folder_runs_from_another(tmp_path, monkeypatch):
    make(tmp_path, "pyproject.toml", "jobs.py", "web/x", "worker/x")
    monkeypatch.chdir(tmp_path / "web")
    with closing((app := App()).store):
        app.tasks.add("greet")
    done = subprocess.run([CRONKIT, "run", "../jobs.py", "--once"], cwd=tmp_path / "worker", capture_output=True)
    assert done.stdout == b"greeted\n"


def in_container(folder, *command, mount=""):
    """As process 1, with mounts of its own."""
    unshare = [require("unshare"), "--map-root-user", "--mount", "--pid", "--fork", "--mount-proc"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode and not os.environ.get("CI"):
        pytest.skip("this machine allows no namespaces")
    make(folder, "jobs.py")
    script = f'{mount or "true"} && cd "$0" && exec "$@"'
    typed = f"{shlex.quote(CRONKIT)} run jobs --once\n"
    return subprocess.run([*unshare, "sh", "-c", script, folder, *command], input=typed, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("command", "mount", "code", "words"),
    [
        ([CRONKIT, "run", "jobs"], 'mount -t tmpfs none "$0/.cronkit"', 2, "volume"),
        (["sh", "-c", f"{CRONKIT} run jobs; exit $?"], 'mount -t tmpfs none "$0/.cronkit"', 2, "redis://"),
        ([CRONKIT, "run", "jobs", "--once"], 'mount --bind "$0" "$0"', 0, "Ran 0"),
        (["bash"], 'mount -t tmpfs none "$0/.cronkit"', 0, "Ran 0"),
        ([CRONKIT, "run", "jobs"], 'mount --bind -o ro "$0" "$0"', 2, "cannot be written. Set CRONKIT_URL"),
    ],
    ids=["main process", "under sh -c", "on a volume", "in a shell", "read-only"],
)
def test_in_a_container(tmp_path, command, mount, code, words):
    (tmp_path / "app/.cronkit").mkdir(parents=True)
    done = in_container(tmp_path / "app", *command, mount=mount)
    assert (done.returncode, words in done.stderr) == (code, True), done.stderr
