"""A PostgreSQL server of the tests' own, on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager

import pytest

from tests.servers import free_port


@contextmanager
def postgres_server():
    """Gives a dbt target for it. The server will not run as root."""
    if not shutil.which("initdb"):
        pytest.skip("PostgreSQL's initdb is not on PATH")
    user, port = "nobody" if os.getuid() == 0 else None, free_port()
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:

        def call(*command):
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(folder, user)
        call("initdb", "-D", "data", "-U", "team", "-A", "trust", "-E", "UTF8", "--no-sync")
        options = f"-p {port} -h 127.0.0.1 -k '' -c fsync=off"
        call("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start")
        try:
            place = {"host": "127.0.0.1", "port": port, "dbname": "postgres", "schema": "public"}
            yield {"type": "postgres", "user": "team", "password": "unused", **place}
        finally:
            call("pg_ctl", "-D", "data", "-m", "immediate", "stop")
