"""PostgreSQL and MariaDB servers that live in a temporary folder, and can be stopped and started again."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import closing
from pathlib import Path

import psycopg
import pymysql
import pytest

from tests.support import free_port, require, wait_until

PASSWORD = "hunter2"


class DatabaseServer:
    """A context manager. The folder is its own, because pytest's are closed to the user that the server runs as."""

    def __enter__(self):
        self.port = free_port()
        self.process = None
        self.folder = Path(tempfile.mkdtemp(prefix="cronkit-database-"))
        self.data = self.folder / "data"
        self.log = self.folder / "log"
        # Neither server agrees to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        try:
            if self._user:
                shutil.chown(self.folder, self._user)
            if self._spawn(self.install_command()).wait():
                pytest.fail(self.log.read_text())
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        self.process = self._spawn(self.serve_command())
        wait_until(self._answers, 60)

    def stop(self):
        """Crash, with no orderly shutdown."""
        if self.process:
            self.process.send_signal(self.crash_signal)
            self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def new_database(self):
        """The URL of an empty database."""
        name = f"test_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name}")
        return f"{self.scheme}://cronkit:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def execute(self, statement, *parameters, url=""):
        """Run a statement, in the database at `url` if one is given."""
        with closing(self.connect(url)) as connection, connection.cursor() as cursor:
            cursor.execute(statement, parameters or None)
            return list(cursor.fetchall()) if cursor.description else None

    def _spawn(self, command):
        with self.log.open("ab") as log:
            return subprocess.Popen(command, cwd=self.folder, user=self._user, stdout=log, stderr=log)

    def _answers(self):
        if self.process.poll() is not None:
            pytest.fail(self.log.read_text())
        try:
            return self.execute("SELECT 1")
        except (psycopg.OperationalError, pymysql.OperationalError):
            return False


class PostgresqlServer(DatabaseServer):
    scheme = "postgresql"
    crash_signal = signal.SIGQUIT  # Unlike SIGKILL, it takes the server's child processes too.

    def install_command(self):
        password = self.folder / "password"
        password.write_text(PASSWORD)
        password.chmod(0o644)
        options = ["--username=cronkit", f"--pwfile={password}", "--auth=password", "--no-sync", "--no-locale"]
        return [self._program("initdb"), "-D", self.data, "--encoding=UTF8", *options]

    def serve_command(self):
        return [self._program("postgres"), "-D", self.data, "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]

    def connect(self, url=""):
        return psycopg.connect(
            url or f"postgresql://cronkit:{PASSWORD}@127.0.0.1:{self.port}/postgres", autocommit=True
        )

    def _program(self, name):
        # Debian keeps these off the PATH.
        installed = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
        return shutil.which(name) or require(str(installed[-1]) if installed else name)


class MariadbServer(DatabaseServer):
    scheme = "mysql"
    crash_signal = signal.SIGKILL

    def install_command(self):
        require("mariadbd")
        return [require("mariadb-install-db"), *self._options(), "--skip-test-db"]

    def serve_command(self):
        accounts = self.folder / "accounts.sql"
        accounts.write_text(
            f"CREATE USER IF NOT EXISTS cronkit IDENTIFIED BY '{PASSWORD}';\nGRANT ALL ON *.* TO cronkit;\n"
        )
        accounts.chmod(0o644)
        address = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.folder}/socket"]
        # Without TLS, so that a test's relay can tell one statement from another.
        skipped = ["--skip-ssl", "--skip-name-resolve"]
        return [require("mariadbd"), *self._options(), *address, *skipped, f"--init-file={accounts}"]

    def connect(self, url=""):
        return pymysql.connect(
            host="127.0.0.1",
            port=self.port,
            user="cronkit",
            password=PASSWORD,
            database=url.rpartition("/")[2] or None,
            autocommit=True,
            ssl_disabled=True,
        )

    def _options(self):
        return ["--no-defaults", f"--datadir={self.data}", f"--tmpdir={self.folder}", "--innodb-log-file-size=32M"]
