from contextlib import closing

import pytest

from cronkit import App
from tests.client.world import World


@pytest.fixture
def app(store_url):
    app = App(store_url)
    with closing(app.store):
        yield app


@pytest.fixture
def world(app):
    return World(app)
