import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """An environment with the built wheel, which borrows only the dependencies from this one."""
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    venv.create(folder / "env")
    install = ["--python", folder / "env/bin/python", "install", "--quiet", "--no-index", "--no-deps"]
    subprocess.run([sys.executable, "-m", "pip", *install, *folder.glob("*.whl")], check=True)
    (site_packages,) = folder.glob("env/lib/*/site-packages")
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "env/bin/cronkit", site_packages / "cronkit"


def files_in(package):
    return {path.relative_to(package) for path in package.rglob("*.*") if "__pycache__" not in path.parts}


@pytest.mark.xdist_group("wheel")
def test_the_wheel_has_every_file(installed):
    assert files_in(installed[1]) == files_in(ROOT / "cronkit") >= {Path("py.typed")}


@pytest.mark.xdist_group("wheel")
def test_the_readmes_job_runs_from_the_wheel_in_another_folder(installed, store_url, tmp_path):
    (tmp_path / "jobs.py").write_text((ROOT / "README.md").read_text().split("```python")[1].split("```")[0])

    def cronkit(*args):
        command = [installed[0], *args, "--url", store_url]
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    assert "the report for" in cronkit("run", "jobs:app", "--once")
    (job,) = json.loads(cronkit("status", "--json"))["jobs"]
    assert (job["name"], job["last_run"]["status"]) == ("report", "ok")
