from contextvars import ContextVar
from threading import Event, Thread, current_thread

import pytest

from cronkit.stores.daemon_thread import run_on_daemon_thread


def test_the_caller_can_stop_waiting():
    release = Event()
    future = run_on_daemon_thread(lambda: release.wait(10) and current_thread().daemon)
    with pytest.raises(TimeoutError):
        future.result(0)
    release.set()
    assert future.result(10) is True


def test_the_work_sees_the_callers_context_variables():
    variable = ContextVar("variable", default="unset")
    variable.set("the caller's")
    assert run_on_daemon_thread(variable.get).result(10) == "the caller's"


def test_the_work_runs_in_place_if_no_thread_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monkeypatch.setattr(Thread, "start", refuse)
    assert run_on_daemon_thread(current_thread).result(0) is current_thread()
