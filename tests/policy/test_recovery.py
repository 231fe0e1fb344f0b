"""After the store lost data."""

from functools import partial
from itertools import permutations

import pytest

from cronkit.policy import events
from cronkit.policy.events import HandBack, Pause, Resume, Trigger
from cronkit.policy.records import Record
from cronkit.policy.recovery import is_behind
from tests.policy import driver
from tests.policy.driver import Driver, ms

job = partial(driver.job, lease=10_000)
Restore = partial(events.Restore, lease=10_000)


def emptied(j):
    return Driver(Record(j.record.name, j.record.plan))


def test_a_job_that_has_never_run_keeps_its_first_tick():
    j = job()
    store = emptied(j)
    store.send(Restore(j.record, "a"), 5)
    assert (store.due, store.record.app) == (60, "app")


def test_an_idle_job_is_held_for_one_lease():
    j = job()
    j.run(60)
    store = emptied(j)
    assert is_behind(store.record, j.record, "c")
    store.send(Restore(j.record, "b"), 115)
    assert not is_behind(store.record, j.record, "c")
    assert store.send(Restore(j.record, "c"), 118) is None
    assert (store.due, store.wake(124), store.wake(125), store.record.last_success) == (125, None, 120, ms(60))


@pytest.mark.parametrize("order", list(permutations("abc")), ids="".join)
def test_the_holder_reclaims_its_run_whoever_restores_first(order):
    j = job()
    known = {"c": j.record}
    j.wake(60)
    known["b"] = j.record
    j.renew(62)
    known["a"] = j.record
    store = emptied(j)
    for runner in order:
        store.send(Restore(known[runner], runner), 65)
    assert (store.record.holder, store.due) == ("a", 75)
    store.finish(66, fence=j.record.fence)
    assert (store.statuses, store.due) == (["ok"], 120)


@pytest.mark.parametrize(("at", "held_until"), [(65, 65), (200, 210)])
def test_only_a_live_lease_rules_out_another_holder(at, held_until):
    j = job()
    j.wake(60)
    store = emptied(j)
    store.send(Restore(j.record, "a"), at)
    assert store.record.held_until == ms(held_until)


def test_a_pause_that_only_the_second_runner_saw_survives():
    j = job()
    j.run(60)
    store = emptied(j)
    store.send(Restore(j.record, "a"), 62)
    j.send(Pause(), 61)
    store.send(Restore(j.record, "b"), 62)
    assert store.record.paused


def test_a_rollback_repeats_no_tick_and_revives_no_pause():
    j = job(catch_up="all")
    j.send(Pause(), 1)
    store = Driver(j.record)
    j.send(Resume(), 2)
    j.drain(130)
    store.send(Restore(j.record, "a"), 131)
    assert store.drain(180) == [180]


def test_a_rolled_back_backlog_is_cut_short():
    j = job(catch_up="all")
    store = Driver(j.record)
    j.drain(190)
    store.run(241)
    assert is_behind(store.record, j.record, "c")
    store.send(Restore(j.record, "a"), 242)
    assert (store.drain(260), store.record.last_success) == ([240], ms(240))


def test_a_record_that_another_runner_recreated_and_ran_gets_back_what_it_lacks():
    j = job(lease=100_000)
    j.run(120)
    j.wake(180)
    j.send(Pause(), 181)
    store = job(at=200)
    store.run(240, "failed")
    fence = store.record.fence
    store.send(Restore(j.record, "a"), 241)
    record = store.record
    assert (record.paused, record.last_success, record.missed, record.fence) == (True, ms(120), 1, fence)
    store.finish(242, fence=j.record.fence)
    assert store.record.last_success == ms(180)


def test_a_stale_memory_does_not_undo_a_sound_record():
    j = job()
    j.send(Pause(), 1)
    stale = j.record
    j.send(Resume(), 2)
    j.run(60)
    j.send(Restore(stale, "b"), 61)
    assert (j.record.paused, j.due) == (False, 120)


def test_between_does_not_repeat_its_last_tick():
    j = job("@between 1s 2s")
    store = Driver(j.record)
    j.wake(0)
    store.record.changes, store.record.fence = 0, j.record.fence + 1
    store.send(Restore(j.record, "b"), 1)
    assert store.record.next_tick > ms(0)


def test_a_restore_puts_the_last_attempt_back_in_the_history_once():
    j = job()
    j.wake(60)
    store = Driver(j.record)
    j.finish(61, "lost")
    for runner in "bc":
        store.send(Restore(j.record, runner), 62)
    assert (store.record.run, [entry.status for entry in store.history]) == (None, ["lost"])


@pytest.mark.parametrize("finished", [False, True])
@pytest.mark.parametrize("claimed_at", [120, 120.03], ids=["equal fences", "a higher fence"])
@pytest.mark.parametrize("more_writes", [0, 3])
def test_a_claim_from_a_deposed_primary_does_not_replace_the_confirmed_one(finished, claimed_at, more_writes):
    store = job()
    store.run(60)
    deposed = Driver(store.record)
    store.wake(120, "a")
    deposed.wake(claimed_at, "b")
    if finished:
        store.finish(120.01)
    for number in range(more_writes):
        deposed.send(Trigger(number), 121)
    before = store.record
    store.send(Restore(deposed.record, "c"), 122)
    assert (store.record.holder, store.record.last, store.record.due_ticks) == (before.holder, before.last, ())
    assert not is_behind(store.record, deposed.record, "c")


def test_a_success_stands_though_a_deposed_primary_gave_it_up_as_lost():
    store = job(backoff=[0])
    store.wake(60, "a")
    deposed = Driver(store.record, backoff=[0])
    store.finish(65)
    assert deposed.wake(71, "b") == 60
    store.send(Restore(deposed.record, "c"), 72)
    assert (store.record.last.status, store.record.run) == ("ok", None)


@pytest.mark.parametrize("restorers", ["b", "cb"])
def test_a_claim_that_followed_a_hand_back_is_restored_by_its_holder(restorers):
    j = job()
    j.wake(60, "a")
    store = Driver(j.record)
    j.send(HandBack(j.record.fence), 61)
    j.wake(62, "b")
    for number in range(3):
        store.send(Trigger(number), 63)
    for runner in restorers:
        store.send(Restore(j.record, runner), 69)
        assert store.due >= j.due
    assert store.record.holder == "b"


@pytest.mark.parametrize("edits", list(permutations([(), (130,), (250,), (70, 130), (70, 75, 130)], 2)), ids=str)
@pytest.mark.parametrize("store_ran", [False, True])
def test_no_tick_falls_between_two_primaries_that_each_counted_some(edits, store_ran):
    store = job(catch_up="all")
    store.run(60)
    deposed = Driver(store.record)
    ran = [store.run(120)] if store_ran else []
    for side, times in zip((store, deposed), edits, strict=True):
        for at in times:
            respelt = "@every 1m" if side.record.plan.schedule == "* * * * *" else "* * * * *"
            side.declare(at, respelt, catch_up="all")
    store.send(Restore(deposed.record, "c"), 251)
    assert ran + store.drain(290) == [120, 180, 240]


def test_ticks_that_the_store_skipped_in_a_pause_are_not_caught_up_after_a_restore():
    j = job(catch_up="all")
    store = Driver(j.record)
    j.run(60)
    store.send(Pause(), 80)
    store.send(Resume(), 245)
    store.send(Restore(j.record, "a"), 250)
    assert store.drain(300) == [300]
