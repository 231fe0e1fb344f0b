import multiprocessing
import os
import resource
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial

import pytest
import time_machine

from cronkit import stores
from cronkit.errors import UsageError
from cronkit.stores import Tally, Write
from cronkit.stores.suite import FaultSuite, StoreSuite
from cronkit.stores.suite.base import assert_unavailable, every_call, get, insert, replace, row

fork = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "folder" / "cronkit.db"


@pytest.fixture
def open_store(path):
    return partial(stores.open_store, f"sqlite:///{path}")


@pytest.fixture
def store(open_store):
    with closing(open_store("suite")) as store:
        yield store


def execute(path, statement, *parameters):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement, parameters).fetchall()


def start(work):
    child = fork.Process(target=work, daemon=True)
    child.start()
    return child


def succeeded(child):
    child.join(20)
    return child.exitcode == 0


class TestSqlite(StoreSuite, FaultSuite):
    @pytest.fixture
    def set_format(self, path):
        return partial(execute, path, "UPDATE cronkit_namespaces SET format = ?")

    @pytest.fixture
    def damage(self, path):
        return lambda key, body: execute(path, "UPDATE cronkit_rows SET body = CAST(? AS TEXT), labels = '['", body)

    @pytest.fixture
    def lose_data(self, path):
        return lambda: shutil.rmtree(path.parent)

    @pytest.fixture
    def unusable_store(self, path, store):
        path.parent.mkdir()
        path.write_text("This is not a database. " * 100)
        return store


def test_reads_create_no_folder_file_or_table(store, path):
    read, _swap, *other_reads = every_call(store)
    for call in [read, *other_reads]:
        call()
    assert not path.parent.exists()

    path.parent.mkdir()
    execute(path, "CREATE TABLE theirs (id)")
    before = path.read_bytes()
    for call in [read, *other_reads]:
        call()
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


def test_the_clock_is_not_pythons(store):
    with time_machine.travel(0):
        assert store.read([])[0].now > 1e12


def test_a_relative_path_is_fixed_when_the_store_is_made(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(stores.open_store("sqlite:///a%20b%3F.db", "default")) as store:
        monkeypatch.chdir("/")
        insert(store, row("a"))
    assert os.listdir(tmp_path) == ["a b?.db"]
    assert store.name == f"sqlite:///{tmp_path}/a%20b%3F.db"


@pytest.mark.parametrize("url", ["sqlite://", "sqlite:///", "sqlite://a.db", "sqlite:///:memory:", "sqlite:///a?b=c"])
def test_a_url_that_names_no_file_is_refused(url):
    with pytest.raises(UsageError, match="sqlite:////absolute"):
        stores.open_store(url, "default")


def test_processes_create_the_file_at_the_same_moment(store):
    barrier = fork.Barrier(6)

    def first_write():
        barrier.wait()
        insert(store, row(f"{os.getpid()}", due=1))

    children = [start(first_write) for _ in range(6)]
    assert all(map(succeeded, children))
    assert store.tally("") == {"due": Tally(6, 1)}


def test_a_file_deleted_without_its_log_is_replaced_while_another_process_has_it_open(store, path):
    opened, replaced = fork.Event(), fork.Event()

    def keep_the_file_open():
        insert(store, row("lost"))
        opened.set()
        replaced.wait(20)
        assert [bool(found) for found in store.read(["lost", "new"])[1]] == [False, True]

    child = start(keep_the_file_open)
    assert opened.wait(20)
    path.unlink()
    insert(store, row("new"))
    replaced.set()
    assert succeeded(child)
    assert execute(path, "PRAGMA integrity_check") == [("ok",)]


def test_a_childs_writes_survive_its_parent_closing_the_file_and_its_own_death(store):
    opened, closed = fork.Event(), fork.Event()
    insert(store, row("parent"))

    def write_and_die():
        insert(store, row("early"))
        opened.set()
        closed.wait(20)
        insert(store, row("late"))
        os.kill(os.getpid(), 9)

    child = start(write_and_die)
    assert opened.wait(20)
    store.close()
    closed.set()
    child.join(20)
    assert all(store.read(["parent", "early", "late"])[1])


def test_a_locked_file_fails_writes_in_time_and_still_serves_reads(store, path):
    old = row("a")
    insert(store, old)
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert "locked" in assert_unavailable(lambda: replace(store, old, None))
        assert get(store, "a") == old
    replace(store, old, None)


def test_a_full_disk_fails_the_write_and_work_resumes(store):
    def fill():
        insert(store, row("small"))
        unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, unlimited[1]))
        write = Write("large", None, row("large", bytes(500_000)))
        assert_unavailable(lambda: store.swap([write]))
        resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
        assert store.swap([write])[1] == {}

    assert succeeded(start(fill))


def test_a_read_only_file_fails_the_write_and_work_resumes(store, path):
    insert(store, row("a"))
    store.close()

    def set_write_version(version):
        # SQLite opens a file read-only if this header byte is above 2. Permissions would not stop root.
        with path.open("r+b") as file:
            file.seek(18)
            file.write(bytes([version]))

    set_write_version(3)
    assert "readonly" in assert_unavailable(lambda: insert(store, row("b")))
    set_write_version(2)
    insert(store, row("b"))


def test_a_path_that_cannot_be_a_file_is_unavailable(store, path):
    path.parent.write_text("a file where the folder should be")
    for call in every_call(store):
        assert_unavailable(call)


def test_sqlite_loads_no_other_backend(path):
    script = f"""
import sys
from cronkit.stores import open_store
assert "sqlalchemy" not in sys.modules
open_store("sqlite:///{path}", "default").read([])
assert not {{"redis", "psycopg", "pymysql", "sqlalchemy.orm", "sqlalchemy.dialects.mysql"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
