"""Defines `spark`, which runs a local server, and `conformance`, which tests an engine."""

import contextlib
import logging
import signal
from pathlib import Path

import click

from breadcrumb_assets.cli.common import Output, command, table
from breadcrumbs.declared.profile import find_project_dir
from breadcrumbs.engines.spark.jars import fetch_jars, jars_in, with_hive_jar
from breadcrumbs.engines.spark.server import HOST, local_server, missing, with_delta, with_jars
from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.project import Project

log = logging.getLogger("breadcrumbs")


@command(open_project=lambda directory, target: directory or find_project_dir())
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    default=10000,
    envvar="SPARK_THRIFT_PORT",
    show_default=True,
    help="The port to listen on, or SPARK_THRIFT_PORT.",
)
@click.option("--conf", multiple=True, metavar="NAME=VALUE", help="A Spark setting, such as spark.driver.memory=8g.")
@click.option("--delta", is_flag=True, help="Keep tables as Delta. Its jars are fetched with Maven, the first time.")
@click.option(
    "--jars",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of Delta's jars, in place of Maven. It implies --delta.",
)
def spark(directory: Path, port: int, conf: tuple[str, ...], delta: bool = False, jars: Path | None = None) -> Output:
    """Run a local Spark server until Ctrl-C.

    It needs Java 17, and Maven the first time. It serves on loopback with no login, and keeps its tables in
    .breadcrumbs/spark.

    \f
    Maven fetches Delta 4.4, which runs on pyspark 4.0 to 4.2, through your own mirror and login. It also fetches
    `org.apache.hive:hive-llap-common:2.3.10`, unless `--jars` has it: without that, Spark 4's Thrift server may hang.
    """
    if not all("=" in setting for setting in conf):
        raise UsageError("--conf takes NAME=VALUE.")
    folder, failed = directory / ".breadcrumbs" / "spark", False
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server stops with us
    if lack := missing():
        raise BreadcrumbsError(lack)
    log.info("Starting Spark, which takes about half a minute.")
    of_delta = jars_in(jars) if jars else fetch_jars(folder / "jars") if delta else []
    settings = (with_delta if of_delta else with_jars)(with_hive_jar(of_delta, folder / "jars"))
    settings |= dict(setting.split("=", 1) for setting in conf)
    with contextlib.suppress(KeyboardInterrupt), local_server(folder, port, settings) as server:
        log.info("Spark is ready on %s:%s. Use it with --target spark. Ctrl-C stops it.", HOST, port)
        failed = server.wait() not in (0, 128 + signal.SIGINT)
    text = f"Spark failed. Its log is {folder / 'server.log'}." if failed else "Spark has stopped."
    return Output({"host": HOST, "port": port, "folder": folder}, text, ok=not failed)


@command()
@click.option("--only", metavar="TEXT", default="", help="Run the cases whose names hold this.")
def conformance(project: Project, only: str) -> Output:
    """Test the target's engine, in schemas that are dropped afterwards."""
    from breadcrumbs.conformance.suite import run_suite

    outcomes = run_suite(project, only)
    failed = sum(not outcome["passed"] for outcome in outcomes)
    return Output(outcomes, f"{table(outcomes)}\n{len(outcomes) - failed} passed, {failed} failed", ok=not failed)
