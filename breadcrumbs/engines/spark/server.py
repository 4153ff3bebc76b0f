"""Starts a Spark Thrift server on this machine's loopback, from the jars that pyspark ships."""

import importlib.util
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from breadcrumbs.engines.spark.engine import SESSION
from breadcrumbs.errors import BreadcrumbsError

HOST = "127.0.0.1"
START_SECONDS = 240
COLLECTOR = "-XX:+UseParallelGC"  # the default one gives up throughput for short pauses
SETTINGS = {
    "spark.master": "local[*]",
    "spark.driver.host": HOST,
    "spark.driver.bindAddress": HOST,
    "spark.driver.memory": "3g",
    "spark.ui.enabled": "false",
    "spark.sql.ui.explainMode": "simple",
    "spark.log.level": "WARN",
    **SESSION,
    # Sessions share the code that Spark has compiled, and it keeps more of it.
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.sql.codegen.cache.maxEntries": "4000",
    "spark.sql.shuffle.partitions": str(os.cpu_count() or 2),
    "spark.sql.sources.default": "parquet",
    # Otherwise a session keeps a table's list of files, and misses what other sessions write.
    "spark.sql.filesourceTableRelationCacheSize": "0",
}
DELTA_SETTINGS = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.sql.sources.default": "delta",
    "spark.databricks.delta.properties.defaults.enableDeletionVectors": "true",  # or a patch rewrites whole files
    # The defaults suit a cluster: 50 tasks to read a table's log, and 10,000 to list its files.
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "2",
}


def with_delta(jars: Sequence[Path]) -> dict[str, str]:
    """Gives the settings of a server whose tables are Delta."""
    return DELTA_SETTINGS | with_jars(jars)


def with_jars(jars: Sequence[Path]) -> dict[str, str]:
    return {"spark.driver.extraClassPath": os.pathsep.join(map(str, jars))}


def missing() -> str | None:
    """What this machine lacks to run a server."""
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=str(Path(home, "bin")) if home else None):
        return "Spark needs Java 17 or later, and none was found. Install it, or set JAVA_HOME."
    if not all(map(importlib.util.find_spec, ("pyspark", "pyhive"))):
        return "Spark needs its dbt adapter: pip install 'dbt-spark[PyHive]'."
    return None


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def local_server(
    folder: Path, port: int, settings: Mapping[str, str] | None = None, java_options: str = COLLECTOR
) -> Iterator[subprocess.Popen[bytes]]:
    """Yields once it takes connections. Its tables, catalog and log stay in `folder`."""
    if lack := missing():
        raise BreadcrumbsError(lack)
    if listening(port):
        raise BreadcrumbsError(f"Port {port} is in use, perhaps by a server that is already running. Try --port.")
    folder.mkdir(parents=True, exist_ok=True)
    spec = importlib.util.find_spec("pyspark")
    assert spec and spec.origin
    home, log = Path(spec.origin).parent, folder / "server.log"
    chosen = {**SETTINGS, "spark.sql.warehouse.dir": str(folder.resolve() / "tables"), **(settings or {})}
    arguments = [
        *(str(home / "bin" / "spark-submit"), "--class", "org.apache.spark.sql.hive.thriftserver.HiveThriftServer2"),
        *(part for name, value in chosen.items() for part in ("--conf", f"{name}={value}")),
        *(
            "--driver-java-options",
            f"-Duser.timezone=UTC -Dfile.encoding=UTF-8 -Xss16m {java_options}",
            "spark-internal",
        ),
        *("--hiveconf", f"hive.server2.thrift.bind.host={HOST}", "--hiveconf", f"hive.server2.thrift.port={port}"),
        *("--hiveconf", "hive.server2.enable.doAs=false", "--hiveconf", "hive.server2.logging.operation.enabled=false"),
    ]
    # The two HIVE_ variables would override the address given above.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HIVE_SERVER2_")}
    environment |= {"SPARK_HOME": str(home), "SPARK_LOCAL_IP": HOST, "PYSPARK_PYTHON": sys.executable}
    with log.open("wb") as output:
        server = subprocess.Popen(
            arguments, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not listening(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise BreadcrumbsError(f"Spark did not start; it needs Java 17 or later. Its log is {log}.")
            time.sleep(0.25)
        yield server
    finally:
        server.terminate()
        try:
            server.wait(30)
        except subprocess.TimeoutExpired:
            server.kill()
