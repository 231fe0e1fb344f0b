import pytest

from tests.faults.rig import Rig
from tests.support.proxy import Proxy


@pytest.fixture
def fleet(tmp_path, redis_server):
    with Rig(tmp_path, redis_server.url) as rig:
        yield rig


@pytest.fixture
def any_fleet(tmp_path, store_url):
    with Rig(tmp_path, store_url) as rig:
        yield rig


@pytest.fixture
def proxy(redis_server):
    with Proxy(redis_server.port) as proxy:
        yield proxy
