import runpy
import sys
import tomllib
from pathlib import Path

import pytest

from cronkit.errors import UsageError
from cronkit.stores import open_store

EXAMPLE = Path(__file__).parents[2] / "examples" / "custom_store"


@pytest.fixture(autouse=True)
def installed_example(tmp_path_factory, monkeypatch):
    """What an editable install leaves on the path, made from the example's own pyproject.toml."""
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    site = tmp_path_factory.mktemp("site")
    record = site / "cronkit_folder_store-0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Name: {project['name']}\nVersion: 0\n")
    lines = [f"{scheme} = {target}" for scheme, target in project["entry-points"]["cronkit.stores"].items()]
    (record / "entry_points.txt").write_text("\n".join(["[cronkit.stores]", *lines]))
    monkeypatch.syspath_prepend(site)
    monkeypatch.syspath_prepend(EXAMPLE)


TestFolderStore = runpy.run_path(EXAMPLE / "test_folder_store.py")["TestFolderStore"]


def test_the_entry_point_adds_the_scheme(tmp_path):
    assert type(open_store(f"folder://{tmp_path}", "default")).__name__ == "FolderStore"
    with pytest.raises(UsageError, match=r"Did you mean folder://\?"):
        open_store("fodler://", "default")


def test_a_store_that_cannot_be_imported_is_a_usage_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "folder_store", None)
    with pytest.raises(UsageError, match="folder:// cannot be loaded"):
        open_store("folder://", "default")
