"""The contract as pytest classes. Subclass them to test a store."""

import pytest

pytest.register_assert_rewrite(
    *(f"{__name__}.{module}" for module in ("base", "faults", "history", "labels", "notices", "rows", "sharing"))
)

from cronkit.stores.suite.faults import FaultSuite  # noqa: E402
from cronkit.stores.suite.history import HistoryTests  # noqa: E402
from cronkit.stores.suite.labels import LabelTests  # noqa: E402
from cronkit.stores.suite.notices import NoticeTests  # noqa: E402
from cronkit.stores.suite.rows import RowTests  # noqa: E402
from cronkit.stores.suite.sharing import SharingTests  # noqa: E402

__all__ = ["FaultSuite", "StoreSuite"]


class StoreSuite(RowTests, LabelTests, HistoryTests, NoticeTests, SharingTests):
    """Supply a fixture `open_store`: a function from a namespace to a `Store`, on a database that starts empty."""
