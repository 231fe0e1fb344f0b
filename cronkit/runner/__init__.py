"""The coordinator and its parts: what holds the leases of a runner, and runs no user code."""

from cronkit.errors import refuse_windows

refuse_windows()
