"""Telling deploys from second apps. A profile is written as "name:code:schedule ..."."""

import pytest
from msgspec.structs import replace

from cronkit.durations import MINUTE, SECOND
from cronkit.policy.deploys import NewerDeploys, may_redeclare
from cronkit.policy.kinship import Declared, Kinship, Profile, kinship
from cronkit.policy.ownership import compare, conflict_with, has_gone, is_rival, new_version, was_replaced
from cronkit.policy.records import Plan, Record
from cronkit.policy.runners import Runner

BORN, SECOND_BORN = 1000 * MINUTE, 2000 * MINUTE


def profile(names, target="jobs", project=None, home="first", modules=None):
    parts = [word.split(":") for word in names.split()]
    declared = {name: Declared(int(code), int(schedule)) for name, code, schedule in parts}
    return Profile(target, project, home, frozenset([modules or target]), declared)


FIRST = "cleanup:1:1 mail:1:0 invoices:1:1"
SERVICE = "cleanup:2:2 mail:2:0 thumbnails:2:2"


@pytest.mark.parametrize(
    ("project", "second", "expected"),
    [
        (None, profile("other:9:9"), Kinship.YES),
        ("shop", profile("cleanup:2:2 mail:2:0", project="shop"), Kinship.YES),
        (None, profile("cleanup:2:2 mail:2:0 invoices:2:2", home="elsewhere"), Kinship.UNSURE),
        (None, profile("cleanup:1:2 mail:1:0", home="elsewhere"), Kinship.LIKELY),
        (None, profile(FIRST, target="renamed"), Kinship.LIKELY),
        (None, profile("mail:1:0 web:1:1", target="web", modules="jobs"), Kinship.LIKELY),
        ("shop", profile(FIRST, project="renamed"), Kinship.UNSURE),
        (None, profile("cleanup:1:2 new:1:1", home="elsewhere"), Kinship.UNSURE),
        ("shop", profile("cleanup:1:1 a:2:2 b:2:2", project="shop"), Kinship.YES),
        ("shop", profile("invoices:1:1 tidy:2:2", project="shop", target="renamed"), Kinship.UNSURE),
        ("shop", profile("cleanup:2:1 mail:1:0 invoices:1:1", project="renamed"), Kinship.UNLIKELY),
        ("template", profile(SERVICE, project="template"), Kinship.LIKELY),
        (None, profile(SERVICE, home="elsewhere"), Kinship.UNLIKELY),
        (None, profile("cleanup:2:2 mail:2:0", target="media"), Kinship.UNLIKELY),
        (None, profile(SERVICE, target="media"), Kinship.NO),
        (None, profile("stock:1:1", home="elsewhere"), Kinship.NO),
        ("shop", profile("cleanup:2:1 mail:2:0", project="shop", target="renamed"), Kinship.UNSURE),
        ("shop", profile("cleanup:1:2 mail:1:0 invoices:1:1", project="media"), Kinship.NO),
    ],
)
def test_kinship(project, second, expected):
    first = profile(FIRST, project=project)
    assert kinship(first, second) == kinship(second, first) == expected


def entry(started, seen, **fields):
    return Runner("r", "host", 1, "jobs", started, seen, "", [], **fields)


def standing(second, after, seen=None, started=BORN, taken=("cleanup", "mail", "invoices"), **runner):
    """Of the second version, so long after it came. The first's runner was seen `seen` after that, or just now."""
    first = new_version("1", profile(FIRST), [], BORN)
    mine, now = new_version("2", second, [first], SECOND_BORN), SECOND_BORN + after
    assert compare(first, mine).contested == []
    entries = [entry(started, now if seen is None else SECOND_BORN + seen, **runner)]
    if conflict := conflict_with(mine, entry(SECOND_BORN, now), found := compare(mine, first), entries, taken, now):
        return "clash" if conflict[0].is_clash else "waits"
    return "replaces" if has_gone(mine, found, entries, now) and was_replaced(mine, found, entries, now) else "runs"


def test_another_app_never_gets_the_names():
    second = profile(SERVICE, target="media")
    assert standing(second, 0) == standing(second, 999 * MINUTE, seen=-MINUTE) == "clash"


def test_an_unlikely_deploy_clashes_at_once_and_gets_the_names_only_after_the_first_could_have_restarted():
    second = profile(SERVICE, home="elsewhere")
    assert standing(second, SECOND) == standing(second, MINUTE, seen=SECOND, has_exited=True) == "clash"
    assert standing(second, 2 * MINUTE, seen=SECOND, has_exited=True) == "runs"
    assert standing(second, SECOND, seen=-SECOND, has_exited=True) == "replaces"


def test_time_settles_an_unsure_one_and_a_crash_is_a_deploy_only_with_a_function_in_common():
    second = profile("cleanup:1:2 new:1:1", home="elsewhere")
    assert (standing(second, MINUTE), standing(second, 6 * MINUTE)) == ("waits", "clash")
    assert standing(second, MINUTE, draining=True) == "runs"
    assert standing(second, MINUTE, has_exited=True) == "replaces"
    assert standing(second, 2 * MINUTE, seen=MINUTE) == "runs"
    assert standing(profile("cleanup:1:1 new:1:1", home="elsewhere"), 2 * MINUTE, seen=MINUTE) == "replaces"
    assert standing(second, 999 * MINUTE, started=SECOND_BORN + 998 * MINUTE) == "waits", "a rollback"


def test_the_same_names_with_no_function_in_common_clash_after_a_minute_and_for_good_after_five():
    second = profile("cleanup:2:2 mail:2:0 invoices:2:1", home="elsewhere")
    assert (standing(second, MINUTE), standing(second, 2 * MINUTE)) == ("waits", "clash")
    first = new_version("1", profile(FIRST), [], BORN)
    mine = new_version("2", second, [first], SECOND_BORN)
    assert is_rival(mine, entry(SECOND_BORN, 0), compare(mine, first), [entry(BORN, SECOND_BORN + 6 * MINUTE)])


def test_a_likely_deploy_clashes_only_if_both_stay_and_disagree():
    rescheduled = profile("cleanup:1:2 mail:1:0 invoices:1:1", home="elsewhere")
    assert (standing(rescheduled, MINUTE), standing(rescheduled, 6 * MINUTE)) == ("runs", "clash")
    assert standing(profile("cleanup:2:1 mail:1:0 invoices:1:1", home="elsewhere"), 999 * MINUTE) == "runs"
    assert standing(rescheduled, 6 * MINUTE, taken=["invoices"]) == "runs", "the older has --only"
    assert standing(replace(rescheduled, home="first"), 999 * MINUTE) == "runs"


def test_a_deploy_keeps_its_apps_names_and_takes_none_that_the_other_had_first():
    shop = new_version("1", profile(FIRST, project="shop"), [], 1)
    media = new_version("2", profile(SERVICE, project="media"), [shop], 2)
    newer = new_version("3", profile(f"{FIRST} thumbnails:1:1", project="shop"), [shop, media], 3)
    assert (media.app, newer.app) == ("jobs~media", "jobs")
    assert (compare(media, newer).contested, compare(newer, media).contested) == (["cleanup", "mail"], ["thumbnails"])


def test_a_deploy_of_the_first_of_two_lookalikes_is_still_the_first():
    shop = new_version("1", profile(FIRST), [], 1)
    media = new_version("2", profile("cleanup:1:2 mail:1:0 invoices:1:2", home="b"), [shop], 2)
    newer = new_version("3", profile("cleanup:1:1 mail:1:0 invoices:3:1", home="c"), [shop, media], 3)
    assert media.app == shop.app and compare(newer, media).contested == []


def test_an_app_that_has_gone_keeps_no_names_from_a_distant_descendant():
    first = new_version("1", profile(FIRST), [], 1)
    distant = new_version("3", profile(SERVICE, target="renamed"), [first], 3)
    assert conflict_with(distant, entry(3, 3), compare(distant, first), [], (), 3)
    assert not conflict_with(distant, entry(3, 3), compare(distant, replace(first, gone=2)), [], (), 3)


def test_a_runner_that_outlives_a_deploy_takes_its_dropped_jobs_back():
    record, newer = Record("job", Plan(), app="jobs", dropped=BORN), NewerDeploys([entry(BORN, BORN)], ())
    assert [may_redeclare(record, "jobs", newer, BORN + after * MINUTE) for after in (1, 6)] == [False, True]


def test_an_unlikely_one_that_stays_is_another_app_for_good_and_so_are_its_deploys():
    first = new_version("1", profile(FIRST), [], BORN)
    second = new_version("2", profile(SERVICE, home="b"), [first], SECOND_BORN)
    me, found = entry(SECOND_BORN, 0), compare(second, first)
    stayed = [is_rival(second, me, found, [entry(BORN, SECOND_BORN + after * MINUTE)]) for after in (1, 6)]
    assert stayed == [False, True]
    stored = [first, replace(second, rivals=(first.app,))]
    newer = new_version("3", profile(f"{SERVICE} more:1:1", home="b"), stored, 2 * SECOND_BORN)
    assert conflict_with(newer, me, compare(newer, first), [], (), 2 * SECOND_BORN)[1] == ["cleanup", "mail"]
