"""Telling what happened: to the log, the hooks, the metrics and `cronkit health`."""
