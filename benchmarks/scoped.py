"""Scoped runs of the example against `dbt build --select source:refdata.country+`.

Warehouse time is the time of dbt's nodes, tests too, on one thread, plus that of every statement which a run sends
outside dbt: the load, its checks, the plan, the pin and the measurements.
"""

import datetime as dt
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter
from typing import Any
from unittest.mock import patch

import duckdb
from breadcrumb_example.generate import COUNTRIES, countries

from benchmarks.explain import on_example
from benchmarks.measure import best_of, report, seconds
from breadcrumb_assets import running
from breadcrumb_assets.example import write_example
from breadcrumbs.dbt_command import run_dbt
from breadcrumbs.deliveries import deliver
from breadcrumbs.project import Project
from breadcrumbs.runs import execute
from breadcrumbs.warehouse.duckdb_engine import DuckDBWarehouse

RENAMED = {"TR": "Türkiye", "CZ": "Czechia"}
RELEASES = (
    ("no used column changed", f"select * replace ('new' as keywords) from ({countries({'TR': 'Türkiye'})})", 0.01),
    ("0.5% of rows affected", countries(RENAMED), 0.1),
    ("every row affected", countries({code: name.upper() for code, name, *_ in COUNTRIES}), 1.2),
)


@contextmanager
def warehouse_clock() -> Iterator[list[float]]:
    spent: list[float] = []
    statement, run_nodes = DuckDBWarehouse.run, execute.run_nodes

    def timed_statement(*arguments: Any) -> Any:
        start = perf_counter()
        try:
            return statement(*arguments)
        finally:
            spent.append(perf_counter() - start)

    def timed_nodes(*arguments: Any) -> execute.Outcome:
        outcome = run_nodes(*arguments)
        spent.extend(result["execution_time"] for result in outcome.results.values())
        return outcome

    with patch.object(DuckDBWarehouse, "run", timed_statement), patch.object(execute, "run_nodes", timed_nodes):
        yield spent


def scoped_run(directory: Path) -> None:
    if errors := running.run(Project(directory)).errors:
        raise SystemExit("\n".join(errors))


def main(order_lines: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        directory = Path(folder, "example")
        write_example(directory, order_lines)
        profile = directory / "profiles.yml"
        profile.write_text(profile.read_text().replace("threads: 2", "threads: 1"))
        scoped_run(directory)
        on_example(directory)  # its explanations are timed here, to spare a second build of this size
        project, artefacts = Project(directory), directory / "target"
        whole = seconds(lambda: run_dbt(project, ["build", "--select", "source:refdata.country+"], artefacts))
        baseline = sum(
            node["execution_time"] for node in json.loads((artefacts / "run_results.json").read_text())["results"]
        )
        scoped_run(directory)
        for day, (name, release, target) in enumerate(RELEASES, 1):
            duckdb.execute(f"copy ({release}) to '{directory / 'release.csv'}'")
            deliver(project, "refdata.country", directory / "release.csv", dt.date(2025, 11, day))
            with warehouse_clock() as spent:
                command = seconds(lambda: scoped_run(directory))
            report(f"{name}, warehouse time", sum(spent), baseline, at_most=target)
            report(f"{name}, whole command, Dagster imported already", command, whole)
        idle = [sys.executable, "-m", "breadcrumb_assets.cli", "run", "--project", str(directory)]
        sides = best_of(
            3,
            lambda: subprocess.run(idle, check=True, capture_output=True),
            lambda: run_dbt(project, ["build", "--select", "tag:nothing"], artefacts),
        )
        report("a run with nothing to do, over dbt build of an empty selection", *sides, at_most=0.5)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000_000)
