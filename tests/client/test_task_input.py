import enum
import multiprocessing
from datetime import UTC, datetime
from decimal import Decimal
from typing import Literal

import pytest

from cronkit import App, UsageError
from cronkit.storage.task_ids import new_ids

ENDLESS = []
ENDLESS.append(ENDLESS)


@pytest.fixture
def app(sqlite_url):
    app = App(sqlite_url)
    app.add_job("billing", "@daily", lambda: None)

    @app.task("remind")
    def remind(ctx, user: str, ids: "list[int] | None" = None, size: float = 1, how: Literal["sms"] = "sms"): ...

    return app


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("a", {"args": [1]}, "give a mapping"),
        ("a", {"args": {"v": [float("nan")]}}, r"args\['v'\]\[0\] is nan"),
        ("a", {"args": {"v": float("inf")}}, "not JSON"),
        ("a", {"args": {"v": {1: 2}}}, "has the key 1"),
        ("a", {"args": {"v": {1}}}, "not JSON"),
        ("a", {"args": {"v": b"x"}}, "not JSON"),
        ("a", {"args": {"v": Decimal(1)}}, "Decimal"),
        ("a", {"args": {"v": "\ud800"}}, "cannot be written as JSON"),
        ("a", {"args": {"v": 10**5000}}, "cannot be written as JSON"),
        ("a", {"args": {"v": ENDLESS}}, "32 levels"),
        ("a", {"args": {"v": "é" * 131_072}}, "256 KiB"),
        ("a", {"at": datetime(2030, 1, 1)}, "naive"),
        ("a", {"at": "tomorrow"}, "give a datetime"),
        ("a", {"at": datetime.max.replace(tzinfo=UTC)}, "give a year"),
        ("a", {"delay": 0, "cron": "@daily"}, "delay and cron"),
        ("a", {"delay": -1}, "delay is -1"),
        ("a", {"cron": "61 * * * *"}, "61"),
        ("a", {"cron": "@manual"}, "never ticks"),
        ("a", {"tz": "Europe/Pariss"}, "Europe/Paris"),
        ("a", {"expires": 0}, "above zero"),
        ("a", {"key": ""}, "key is ''"),
        ("a", {"key": "k" * 513}, "512"),
        ("a", {"key": 7}, "give text"),
        ("a", {"if_exists": "kep"}, "Did you mean 'keep'"),
        ("a", {"tags": ["x"]}, "give a mapping"),
        ("a", {"tags": {"user": 7}}, "the tag 'user' is 7"),
        ("a", {"tags": {"user": ["u"] * 33}}, "at most 32"),
        ("a", {"dealy": 5}, "Did you mean 'delay'"),
        ("", {}, "printable"),
        ("billing", {}, "declared job"),
        ("remind", {}, "needs 'user'"),
        ("remind", {"args": {"user": "U1", "txt": ""}}, "has 'txt'"),
        ("remind", {"args": {"user": 1}}, "Expected `str`"),
        ("remind", {"args": {"user": "U1", "ids": ["1"]}}, "Expected `int`"),
        ("remind", {"args": {"user": "U1", "how": "fax"}}, "fax"),
    ],
)
def test_bad_input_names_its_cause_and_creates_nothing(app, tmp_path, name, options, cause):
    with pytest.raises(UsageError, match=cause):
        app.tasks.add(name, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("batch", [{"name": "a"}, ["a"], [{"args": {}}], None])
def test_a_batch_must_be_mappings_with_names(app, batch):
    with pytest.raises(UsageError):
        app.tasks.add_many(batch)


def test_what_fits_or_cannot_be_judged_is_accepted(app):
    @app.task("loose")
    def loose(when: datetime, hidden: "OnlyForTypeCheckers", count: int = None, **rest: int): ...  # noqa: F821, RUF013

    app.tasks.add("remind", args={"user": "U1", "ids": (1, 2), "size": 2})
    app.tasks.add(loose.with_args("today", hidden=1, count=None, rest="x"))
    with pytest.raises(UsageError, match="leave out args"):
        app.tasks.add(loose.with_args(1, 2), args={})


def test_names_keys_and_tags_may_be_string_enums(app):
    word = enum.StrEnum("Word", ["mail"]).mail
    task_id = app.tasks.add(word, key=word, tags={word: word})
    assert app.tasks.get(word, word).id == task_id
    assert app.tasks.cancel(name=word, tags={word: word}) == 1


def test_ids_keep_their_order_when_the_clock_goes_back():
    ids = new_ids(5000, 1_800_000_000_000) + new_ids(2, 1_800_000_000_001) + new_ids(2, 5)
    assert ids == sorted(set(ids))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_makes_other_ids():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert not set(pool.apply(new_ids, (100, 5))) & set(new_ids(100, 5))
