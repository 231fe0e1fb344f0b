"""Small tools that tests of every part share."""

import os
import random
import shutil
import socket
import time
from collections import deque

import pytest

_claims = deque()


def free_port():
    """A loopback TCP port that no other test process will be given."""
    while True:
        # Below the ephemeral range, so that no outgoing connection takes it while a server restarts.
        address = ("127.0.0.1", random.SystemRandom().randrange(10_000, 22_000))
        # Holding the UDP port of the same number tells other processes that it is taken.
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(address)
            with socket.socket() as probe:
                probe.bind(address)
        except OSError:
            claim.close()
            continue
        _claims.append(claim)
        if len(_claims) > 100:
            _claims.popleft().close()
        return address[1]


def require(program):
    """The program's path. Without it the test is skipped, except in CI, where it fails."""
    path = shutil.which(program) or shutil.which(program, path="/usr/sbin:/usr/local/sbin")
    if path:
        return path
    if os.environ.get("CI"):
        pytest.fail(f"{program} is not installed, and CI must run every test")
    pytest.skip(f"{program} is not installed")


def wait_until(predicate, timeout=10):
    """The first truthy value that `predicate` returns."""
    deadline, pause = time.monotonic() + timeout, 0.005
    while not (value := predicate()):
        if time.monotonic() > deadline:
            pytest.fail(f"{getattr(predicate, '__qualname__', predicate)} was still {value!r} after {timeout} s")
        time.sleep(pause := min(pause * 1.2, 0.04))  # Looking is not free, and the tests are short of processor time.
    return value
