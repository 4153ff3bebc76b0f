"""A PostgreSQL server on loopback, for benchmarks and tests. It sorts text as a language does, and not by its bytes."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PASSWORD = "a-password-to-search-for"


class Server:
    def __init__(self, folder: str, port: int, settings: str) -> None:
        self.folder, self.port, self.settings = folder, port, settings
        self.user = "nobody" if os.getuid() == 0 else None  # it will not run as root

    def call(self, *command: str) -> None:
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, stdout=subprocess.DEVNULL)

    def create(self) -> None:
        if self.user:
            shutil.chown(self.folder, self.user)
        has_icu = "--without-icu" not in subprocess.check_output(["pg_config", "--configure"], text=True)
        language = (
            ["--locale-provider=icu", "--icu-locale=en-US", "--locale=C"] if has_icu else ["--locale=en_US.UTF-8"]
        )
        self.call("initdb", "-D", "data", "-U", "admin", "-A", "trust", "-E", "UTF8", "--no-sync", *language)
        Path(self.folder, "data/pg_hba.conf").write_text("host all admin samehost trust\nhost all all samehost md5\n")
        self.start()
        self.as_admin(f"create role team login password '{PASSWORD}'")

    def start(self) -> None:
        options = f"-p {self.port} -h 127.0.0.1 -k '' {self.settings}"
        self.call("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start")

    def crash(self) -> None:
        self.call("pg_ctl", "-D", "data", "-m", "immediate", "stop")

    def as_admin(self, *statements: str) -> None:
        import psycopg

        with psycopg.connect(
            host="127.0.0.1", port=self.port, user="admin", dbname="postgres", autocommit=True
        ) as admin:
            for statement in statements:
                admin.execute(statement.encode())

    def new_database(self) -> dict[str, Any]:
        """Gives a dbt target for it, as an owner who is no superuser."""
        name = f"test_{uuid.uuid4().hex[:8]}"
        self.as_admin(f"create database {name} owner team")
        place = {"host": "127.0.0.1", "port": self.port, "dbname": name, "schema": "public", "threads": 2}
        return {"type": "postgres", "user": "team", "password": PASSWORD, **place}


@contextmanager
def postgres_server(settings: str) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        server = Server(folder, port, settings)
        server.create()
        try:
            yield server
        finally:
            server.crash()
