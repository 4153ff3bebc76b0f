"""The server, with Delta, that tests share. A conftest gets its fixtures by `from tests.warehouse.spark import *`."""

import os
import uuid
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from breadcrumbs.engines.spark import jars, server
from tests.history.support import make_project
from tests.servers import free_port

__all__ = ["spark_port", "spark_project"]

# Test tables are tiny, so compiling queries costs more than running them.
SMALL_DATA = {
    "spark.sql.shuffle.partitions": "1",
    "spark.default.parallelism": "1",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.constraintPropagation.enabled": "false",
    "spark.sql.maxPlanStringLength": "1000",
}
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC"
_running = []


def files_that_hold(project, schemas, text):
    with project.warehouse() as warehouse:
        root = Path(warehouse.run("set spark.sql.warehouse.dir")[0]["value"].removeprefix("file:"))
    files = [path for schema in schemas for path in (root / f"{schema}.db").rglob("*.parquet")]
    return [path for path in files if "_delta_log" not in path.parts and text in str(pq.read_table(path).to_pylist())]


def spark_target(port):
    return {"type": "spark", "method": "thrift", "host": server.HOST, "port": port, "schema": "default"}


@pytest.fixture(scope="session")
def spark_port(tmp_path_factory):
    """Set TEST_SPARK_PORT to use a server that is already running on this machine."""
    if lack := server.missing():
        pytest.skip(lack)
    if port := os.environ.get("TEST_SPARK_PORT") or next(iter(_running), None):  # each importer has its own fixture
        yield int(port)
        return
    _running.append(free_port())
    folder = tmp_path_factory.mktemp("spark")
    settings = server.with_delta(jars.fetch_jars(folder / "jars")) | SMALL_DATA
    with server.local_server(folder, _running[0], settings, QUICK_JVM):
        yield _running[0]


@pytest.fixture
def spark_project(spark_port, tmp_path):
    """An empty project on the server, with a ledger schema of its own."""
    return make_project(tmp_path / "on_spark", spark_target(spark_port), ledger_schema=f"ledger_{uuid.uuid4().hex[:8]}")
