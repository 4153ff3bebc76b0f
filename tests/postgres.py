"""The PostgreSQL server that tests share, and a PgBouncer in front of it."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from benchmarks.postgres_server import PASSWORD, postgres_server
from tests.servers import free_port, wait_for

POOLER = """[databases]
* = host=127.0.0.1 port={server}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = md5
auth_file = users.txt
pool_mode = transaction
logfile = pgbouncer.log
"""


def for_the_example(target):
    """Gives the environment in which the example runs on that database."""
    names = {"PGHOST": "host", "PGPORT": "port", "PGUSER": "user", "PGPASSWORD": "password", "PGDATABASE": "dbname"}
    return {name: str(target[key]) for name, key in names.items()} | {"DBT_TARGET": "postgres"}


@pytest.fixture(scope="session")
def postgres():
    if not shutil.which("initdb"):
        pytest.skip("PostgreSQL's initdb is not on PATH")
    version = subprocess.run(["initdb", "--version"], capture_output=True, text=True).stdout
    if int(re.search(r"\d+", version)[0]) < 16:
        pytest.skip(f"they need PostgreSQL 16 or later, and PATH has {version.strip()}")
    with postgres_server("-c fsync=off -c timezone=Asia/Tokyo") as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    """Gives the port of a pooler in transaction mode."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if not program:
        pytest.skip("PgBouncer is not installed")
    folder, port = Path(postgres.folder), free_port()
    (folder / "users.txt").write_text(f'"team" "{PASSWORD}"\n')
    (folder / "pgbouncer.ini").write_text(POOLER.format(server=postgres.port, port=port))
    log = folder / "pgbouncer.log"
    with subprocess.Popen([program, "-q", "pgbouncer.ini"], cwd=folder, user=postgres.user) as process:
        try:
            wait_for(lambda: log.exists() and "process up" in log.read_text(), "PgBouncer", 30)
            yield port
        finally:
            process.kill()
