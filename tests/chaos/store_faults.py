"""Faults of the store itself."""

import time
from contextlib import contextmanager

from tests.chaos.catalog import LEASE, VERSIONS
from tests.chaos.judge import Erasure
from tests.chaos.marks import uptime
from tests.support import wait_until
from tests.support.redis import HOST

PATIENCE = 60
HALF_THERE = {"sigterm", "deploy", "delay-link"}


@contextmanager
def witnessed(rig):
    """Keep to the losses of data that cronkit promises to survive: a runner that knew the data can reach the store.

    Meanwhile no new fault strikes a coordinator or a link. A replica that is already dead, frozen or cut off may
    stay so, once the others have had a lease's time to learn what it last wrote.
    """

    def witnesses():
        sound = [replica for replica in rig.replicas if rig.is_sound(replica)]
        half_there = any(HALF_THERE & {*replica.faults.values()} for replica in rig.replicas)
        return not half_there and {replica.version for replica in sound} == {*VERSIONS} and sound

    with rig.shield():
        chosen = wait_until(witnesses, PATIENCE)
        time.sleep(LEASE)
        rig.wait_until_seen({replica: replica.sound_since for replica in chosen})
        rig.client.copy_history()
        yield
        rig.wait_until_seen(dict.fromkeys(chosen, time.time()))
        time.sleep(1)


def restart(server, random, meanwhile=lambda: None):
    server.kill() if hasattr(server, "kill") else server.stop()
    meanwhile()
    time.sleep(random.choice([0, 0.5, LEASE + 0.5]))
    server.start()


def restart_durable(rig, server, random):
    restart(server, random)


def restart_empty(rig, server, random):
    with witnessed(rig):
        restart(server, random, lambda: (server.wipe(), rig.erasures.append(Erasure(0, uptime()))))


def restart_stale(rig, server, random):
    with witnessed(rig):
        since = uptime()
        server.take_snapshot()
        time.sleep(random.uniform(0.3, 2))
        restart(server, random, lambda: (server.revert_to_snapshot(), rig.erasures.append(Erasure(since, uptime()))))


def flush(rig, server, random):
    with witnessed(rig):
        server.call("FLUSHALL")
        rig.erasures.append(Erasure(0, uptime()))


def _primary_that_can_be_replaced(group):
    """Without a replica that has everything, a failover would be a loss of data."""

    def ready():
        primary, (replica,) = group.primary, group.replicas
        views = [sentinel.call("SENTINEL", "REPLICAS", group.service) for sentinel in group.sentinels]
        is_seen = all("slave" in view[0] and "ok" in view[0] for view in views)
        time.sleep(0.2)
        return is_seen and replica.info("replication").get("master_link_status") == "up" and primary

    return wait_until(ready, PATIENCE)


def _await_successor(group, old):
    wait_until(lambda: time.sleep(0.1) or group.primary is not old, PATIENCE)


def fail_over_killed(rig, group, random):
    old = _primary_that_can_be_replaced(group)
    old.kill()
    _await_successor(group, old)
    old.start()
    old.call("REPLICAOF", HOST, group.primary.port)


def fail_over_frozen(rig, group, random):
    """The old primary wakes up still believing that it is one, and takes writes for a while."""
    old = _primary_that_can_be_replaced(group)
    with old.frozen():
        _await_successor(group, old)
    time.sleep(LEASE)
    old.call("REPLICAOF", HOST, group.primary.port)
