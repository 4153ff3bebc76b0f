"""A PostgreSQL server of the tests' own, on loopback. It sorts text as a language does, and not by its bytes."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.servers import free_port

PASSWORD = "a-password-to-search-for"


class Server:
    def __init__(self, folder, port, settings):
        self.folder, self.port, self.settings = folder, port, settings
        self.user = "nobody" if os.getuid() == 0 else None  # it will not run as root

    def call(self, *command):
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, stdout=subprocess.DEVNULL)

    def create(self):
        if self.user:
            shutil.chown(self.folder, self.user)
        language = ("--locale-provider=icu", "--icu-locale=en-US", "--locale=C")
        self.call("initdb", "-D", "data", "-U", "admin", "-A", "trust", "-E", "UTF8", "--no-sync", *language)
        Path(self.folder, "data/pg_hba.conf").write_text("host all admin samehost trust\nhost all all samehost md5\n")
        self.start()
        self.as_admin(f"create role team login password '{PASSWORD}'")

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' {self.settings}"
        self.call("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start")

    def crash(self):
        self.call("pg_ctl", "-D", "data", "-m", "immediate", "stop")

    def as_admin(self, *statements, dbname="postgres"):
        import psycopg

        with psycopg.connect(host="127.0.0.1", port=self.port, user="admin", dbname=dbname, autocommit=True) as admin:
            return [admin.execute(statement) for statement in statements]

    def new_database(self):
        """Gives a dbt target for it, as an owner who is no superuser."""
        name = f"test_{uuid.uuid4().hex[:8]}"
        self.as_admin(f"create database {name} owner team")
        place = {"host": "127.0.0.1", "port": self.port, "dbname": name, "schema": "public", "threads": 2}
        return {"type": "postgres", "user": "team", "password": PASSWORD, **place}


@contextmanager
def postgres_server(settings="-c fsync=off -c timezone=Asia/Tokyo"):
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        server = Server(folder, free_port(), settings)
        server.create()
        try:
            yield server
        finally:
            server.crash()


@pytest.fixture(scope="session")
def postgres():
    if not shutil.which("initdb"):
        pytest.skip("PostgreSQL's initdb is not on PATH")
    with postgres_server() as server:
        yield server
