"""Threads do not survive a fork, so each worker starts its own runner."""

import cronkit


def post_worker_init(worker):
    cronkit.app.start()


def worker_exit(server, worker):
    cronkit.app.stop(grace="20s")  # With the 7 s that may follow, within gunicorn's graceful_timeout of 30 s.
