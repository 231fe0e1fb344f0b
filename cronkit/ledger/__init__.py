"""How records, runners and notices are laid out in a store. Runners and the calls that steer them share it."""

from cronkit.errors import refuse_windows

refuse_windows()
