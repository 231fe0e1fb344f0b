import pytest

from cronkit import App
from tests.support.fleet import Fleet


@pytest.fixture
def app():
    app = App("memory://")
    yield app
    app.stop(grace=0)


@pytest.fixture
def fleet(tmp_path, sqlite_url):
    with Fleet(tmp_path, sqlite_url) as fleet:
        yield fleet
