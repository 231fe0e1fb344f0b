"""Telling deploys from second apps. A profile is written as "name:code:schedule ..."."""

import pytest
from msgspec.structs import replace

from cronkit.durations import MINUTE, SECOND
from cronkit.policy.kinship import Declared, Kinship, Profile, kinship
from cronkit.policy.ownership import compare, conflict_with, is_superseded, new_version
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
        (None, profile("cleanup:2:2 mail:2:0 invoices:2:2", home="elsewhere"), Kinship.LIKELY),
        (None, profile("cleanup:1:2 mail:1:0", home="elsewhere"), Kinship.LIKELY),
        (None, profile(FIRST, target="renamed"), Kinship.LIKELY),
        (None, profile("mail:1:0 web:1:1", target="web", modules="jobs"), Kinship.LIKELY),
        ("shop", profile(FIRST, project="renamed"), Kinship.UNSURE),
        (None, profile("cleanup:1:2 new:1:1", home="elsewhere"), Kinship.UNSURE),
        ("template", profile("cleanup:1:1 a:2:2 b:2:2", project="template"), Kinship.UNSURE),
        (None, profile(SERVICE, home="elsewhere"), Kinship.UNLIKELY),
        (None, profile("cleanup:2:2 mail:2:0", target="media"), Kinship.UNLIKELY),
        (None, profile(SERVICE, target="media"), Kinship.NO),
        ("shop", profile("cleanup:1:2 mail:1:0 invoices:1:1", project="media"), Kinship.NO),
    ],
)
def test_kinship(project, second, expected):
    first = profile(FIRST, project=project)
    assert kinship(first, second) == kinship(second, first) == expected


def standing(second, after, seen=None, **runner):
    """Of the second version, so long after it came. The first's runner was seen `seen` after that, or just now."""
    first = new_version("1", profile(FIRST), [], BORN)
    mine, now = new_version("2", second, [first], SECOND_BORN), SECOND_BORN + after
    assert conflict_with(first, compare(first, mine), [], now) is None
    entries = [Runner("r", "host", 1, "jobs", BORN, now if seen is None else SECOND_BORN + seen, "", [], **runner)]
    if conflict := conflict_with(mine, found := compare(mine, first), entries, now):
        return "clash" if conflict.is_clash else "waits"
    return "replaces" if is_superseded(mine, found, entries, now) else "runs"


def test_another_app_never_gets_the_names():
    second = profile(SERVICE, target="media")
    assert standing(second, 0) == standing(second, 999 * MINUTE, seen=-MINUTE) == "clash"


def test_an_unlikely_deploy_clashes_at_once_and_gets_the_names_only_after_the_first_could_have_restarted():
    second = profile(SERVICE, home="elsewhere")
    assert standing(second, SECOND) == standing(second, MINUTE, seen=SECOND, has_exited=True) == "clash"
    assert standing(second, 2 * MINUTE, seen=SECOND, has_exited=True) == "runs"
    assert standing(second, SECOND, seen=-SECOND, has_exited=True) == "replaces"


def test_time_settles_an_unsure_one_and_a_crash_is_no_deploy():
    second = profile("cleanup:1:2 new:1:1", home="elsewhere")
    assert (standing(second, MINUTE), standing(second, 6 * MINUTE)) == ("waits", "clash")
    assert standing(second, MINUTE, draining=True) == "runs"
    assert standing(second, MINUTE, has_exited=True) == "replaces"
    assert standing(second, 2 * MINUTE, seen=MINUTE) == "runs"


def test_a_likely_deploy_clashes_only_if_both_stay_and_disagree():
    rescheduled = profile("cleanup:1:2 mail:1:0 invoices:1:1", home="elsewhere")
    assert (standing(rescheduled, MINUTE), standing(rescheduled, 6 * MINUTE)) == ("runs", "clash")
    assert standing(profile("cleanup:2:1 mail:1:0 invoices:1:1", home="elsewhere"), 999 * MINUTE) == "runs"
    assert standing(replace(rescheduled, home="first"), 999 * MINUTE) == "runs"


def test_a_deploy_keeps_its_apps_names_and_takes_none_that_the_other_had_first():
    shop = new_version("1", profile(FIRST, project="shop"), [], 1)
    media = new_version("2", profile(SERVICE, project="media"), [shop], 2)
    newer = new_version("3", profile(f"{FIRST} thumbnails:1:1", project="shop"), [shop, media], 3)
    assert (media.app, newer.app) == ("jobs~2", "jobs")
    assert (compare(media, newer).theirs, compare(newer, media).theirs) == (["cleanup", "mail"], ["thumbnails"])
