import pytest

from tests.support.fleet import Fleet


@pytest.fixture
def fleet(tmp_path, redis_server):
    with Fleet(tmp_path, redis_server.url) as fleet:
        yield fleet
