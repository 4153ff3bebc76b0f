"""The PostgreSQL server that tests share."""

import re
import shutil
import subprocess

import pytest

from benchmarks.postgres_server import postgres_server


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
