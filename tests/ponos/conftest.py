import textwrap

import pytest

from tests.support.fleet import Fleet


@pytest.fixture
def write(tmp_path):
    def write(entries, url="redis://127.0.0.1:1", driver="sidekiq-activejob", name="ponos.toml"):
        path = tmp_path / name
        path.write_text(f"driver = '{driver}'\n[redis]\nurl = '{url}'\n{textwrap.dedent(entries)}", encoding="utf-8")
        return path

    return write


@pytest.fixture
def fleet(tmp_path):
    """With no store given, so that the file's Redis is the store."""
    with Fleet(tmp_path, "") as fleet:
        del fleet.env["CRONKIT_URL"]
        yield fleet
