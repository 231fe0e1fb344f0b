"""`cronkit run`: finding the user's app, and the processes that run it."""
