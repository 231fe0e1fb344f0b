"""Install this package first: the store is found through its entry point."""

import pytest

from cronkit import stores
from cronkit.stores.suite import StoreSuite


class TestFolderStore(StoreSuite):
    @pytest.fixture
    def open_store(self, tmp_path):
        return lambda namespace: stores.open_store(f"folder://{tmp_path}", namespace)
