import threading

import pytest

from cronkit import Aborted, AbortSignal


def test_the_first_reason_stands():
    signal = AbortSignal()
    signal.raise_if_aborted()
    assert (signal.aborted, signal.reason) == (False, None)
    signal.abort("deploy")
    signal.abort("other")
    assert (signal.aborted, signal.reason, signal.wait()) == (True, "deploy", True)
    with pytest.raises(Aborted, match="deploy"):
        signal.raise_if_aborted()


@pytest.mark.parametrize("reason", [None, "", 0])
def test_any_reason_aborts(reason):
    signal = AbortSignal()
    signal.abort(reason)
    assert signal.aborted


@pytest.mark.parametrize("timeout", [0, -1, "1ms"])
def test_wait_times_out(timeout):
    assert AbortSignal().wait(timeout) is False


def test_another_thread_ends_a_wait():
    signal = AbortSignal()
    threading.Timer(0.01, signal.abort).start()
    assert signal.wait(10)


def test_listeners_hear_once_unless_they_left():
    signal, heard = AbortSignal(), []
    signal.subscribe(lambda: heard.append("before"))
    signal.subscribe(lambda: heard.append("left"))()
    signal.abort()
    signal.abort()
    signal.subscribe(lambda: heard.append("after"))
    assert heard == ["before", "after"]
