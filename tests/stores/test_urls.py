import sys
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cronkit.errors import UsageError
from cronkit.stores import open_store, redact, resolve_namespace, resolve_url
from cronkit.stores.hosting import _PLATFORMS
from cronkit.stores.suite.base import insert, row

VARIABLES = {variable: platform for platform, variables in _PLATFORMS.items() for variable in variables}


@pytest.fixture(autouse=True)
def no_platform(monkeypatch):
    for variable in VARIABLES:
        monkeypatch.delenv(variable, raising=False)


@pytest.mark.parametrize(
    "url",
    [
        "redis://localhost:6379/0",
        "redis://[::1]:6379",
        "redis+sentinel://a:26379,b:26379/main",
        "postgresql://db/app?sslmode=require",
        "sqlite:////home/me@work/cronkit.db",
        "memory://",
        "",
    ],
)
def test_a_url_without_a_password_is_unchanged(url):
    assert redact(url) == url


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("redis://user:secret@host:1/0", "redis://user:***@host:1/0"),
        ("redis://:secret@host", "redis://:***@host"),
        ("redis://secret@host", "redis://***@host"),
        ("redis://user:secret", "redis://user:***"),
        ("unix:///run/redis.sock?db=1&password=secret", "unix:///run/redis.sock?db=1&password=***"),
        ("redis://host?pass%77ord=secret", "redis://host?pass%77ord=***"),
        ("host=db password = secret", "host=db password =***"),
    ],
)
def test_passwords_are_hidden(url, shown):
    assert redact(url) == shown


@given(
    st.text("§@:/?#&=%[] \n1").map("§{}§".format),
    st.sampled_from(
        [
            "redis://user:{}@host:1/0",
            "redis://:{}@[::1]",
            "redis:/:{}@host",
            "user:{}@host",
            "redis://host:1?password={}&db=1",
            "redis+sentinel://:{0}@a:1,b:2/main?sentinel_password={0}",
            "postgresql://user@host/db?sslpassword={}",
            "postgresql://user:{}@host/db",
            "mysql://user:{}@host/db",
        ]
    ),
)
def test_no_part_of_an_unescaped_password_survives(password, template):
    assert "§" not in redact(template.format(password))


def test_the_url_is_the_explicit_one_else_the_environments_else_a_file(tmp_path, monkeypatch):
    folder = tmp_path / "odd %41?# name"
    folder.mkdir()
    monkeypatch.chdir(folder)
    default = resolve_url(None)
    monkeypatch.chdir(tmp_path)
    with closing(open_store(default, "default")) as store:
        insert(store, row("a"))
    assert (folder / ".cronkit" / "cronkit.db").exists()
    monkeypatch.setenv("CRONKIT_URL", "redis://environment")
    assert (resolve_url(None), resolve_url("redis://explicit")) == ("redis://environment", "redis://explicit")


@pytest.mark.parametrize(("variable", "platform"), VARIABLES.items())
def test_the_default_file_is_refused_where_each_replica_would_get_its_own(monkeypatch, variable, platform):
    monkeypatch.setenv(variable, "1")
    with pytest.raises(UsageError, match=f"{platform}.*redis://.*sqlite:///"):
        resolve_url(None)
    assert resolve_url("sqlite:///a.db") == "sqlite:///a.db"


@pytest.mark.parametrize(
    ("resolve", "variable"), [(resolve_url, "CRONKIT_URL"), (resolve_namespace, "CRONKIT_NAMESPACE")]
)
def test_an_empty_setting_is_an_error(monkeypatch, resolve, variable):
    with pytest.raises(UsageError, match="is empty"):
        resolve("")
    monkeypatch.setenv(variable, "")
    with pytest.raises(UsageError, match=f"{variable} is empty"):
        resolve(None)


def test_the_namespace_is_the_explicit_one_else_the_environments_else_default(monkeypatch):
    assert resolve_namespace(None) == "default"
    monkeypatch.setenv("CRONKIT_NAMESPACE", "Staging-2.eu_west")
    assert (resolve_namespace(None), resolve_namespace("a" * 64)) == ("Staging-2.eu_west", "a" * 64)


@pytest.mark.parametrize("namespace", ["a b", "a/b", "{a}", "a:b", "é", "a\n", "..", "a" * 65])
def test_an_unsafe_namespace_is_refused(namespace):
    with pytest.raises(UsageError, match="1 to 64"):
        open_store("memory://", namespace)


@pytest.mark.parametrize(
    ("url", "fix"),
    [
        ("cronkit.db", "sqlite:///cronkit.db"),
        ("user:hunter2@host", "redis://localhost:6379"),
        ("reddis://:hunter2@host", "Did you mean redis://"),
        ("postgresql+asyncpg://user:hunter2@host/db", "Did you mean postgresql://"),
        ("postgresql://user:a@hunter2@host/db", "%40"),
        ("mysql://user:hunter2/a@host/db", "%40"),
        ("postgres://user:hunter2%zz@host/db", "%25"),
        ("postgresql://host/db?password=a&hunter2=b", "options"),
        ("mariadb://user:hunter2@host", "3306/database"),
        ("mysql://user:hunter2", "3306/database"),
        ("mysql://user:hunter2@host/db?ssl_verify_cert=perhaps", "ssl_ca"),
    ],
)
def test_a_bad_url_is_refused_with_the_fix(url, fix):
    with pytest.raises(UsageError, match=fix) as raised:
        open_store(url, "default")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(("scheme", "driver"), [("postgresql", "psycopg"), ("mysql", "pymysql")])
def test_a_missing_driver_is_named_with_its_extra(monkeypatch, scheme, driver):
    monkeypatch.setitem(sys.modules, driver, None)
    monkeypatch.delitem(sys.modules, f"cronkit.stores.sql.{scheme}", raising=False)
    with pytest.raises(UsageError, match=rf'{driver}.*pip install "\.\[{scheme}\]"'):
        open_store(f"{scheme}://host/db", "default")
