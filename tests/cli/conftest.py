import json
import sys
from contextlib import closing
from typing import NamedTuple

import pytest

from cronkit import App
from cronkit.cli import main
from tests.client.world import World


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def world(sqlite_url, monkeypatch):
    monkeypatch.setenv("CRONKIT_URL", sqlite_url)
    app = App()
    with closing(app.store):
        yield World(app)


@pytest.fixture
def cronkit(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, as if into a pipe or, given `columns`, a terminal."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NO_COLOR", "1")

    def run(*args, columns=None):
        with monkeypatch.context() as patch:
            if columns:
                patch.setenv("COLUMNS", str(columns))
                patch.setattr(sys.stdout, "isatty", lambda: True)
            return Outcome(main(args), *capsys.readouterr())

    return run
