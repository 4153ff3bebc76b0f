"""A whole `breadcrumbs run` after a release, against plain, untraced `dbt build --select source:refdata.country+`.

Both sides have the example's models, tests and threads. Plain dbt reads plain tables, which are filled off the clock.

Each has two threads and an engine limit of 4 GB, and `run --verify` follows each kind of release, except at 40M lines.
The affected rows lie all over the tables, so a patch reads each input and the old table once: that is its floor.
"""

import datetime as dt
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import duckdb
from breadcrumb_example.generate import COUNTRIES, CREDIT_NOTES, countries

from benchmarks.explain import on_example
from benchmarks.measure import MIB, Cost, cost_of, report, report_release, stored_bytes
from breadcrumb_assets.example import write_example
from breadcrumbs.deliveries import deliver
from breadcrumbs.engines import Warehouse
from breadcrumbs.engines.duckdb.engine import DuckDBWarehouse
from breadcrumbs.project import Project
from breadcrumbs.sql.text import Relation, literal, quote_all
from breadcrumbs.state.catalog.shared_capsules import all_shared
from breadcrumbs.state.history.contract import contracts

KINDS = ("no used column changed", "0.5% of rows affected", "every row affected")
TARGETS = {10_000_000: (0.2, 0.4, 1.2), 40_000_000: (0.08, 0.2, 1.1)}
ROUNDS = 2
BIN = Path(sys.executable).parent


def releases() -> Iterator[tuple[str, str]]:
    """Yields each kind of release with its rows, round after round."""
    names = {"TR": "Türkiye"}
    for number in range(ROUNDS):
        every = {code: f"{name} {number}" for code, name, *_ in COUNTRIES}
        for kind, renamed in zip(KINDS, ({}, {"CZ": f"Czechia {number}"}, every), strict=True):
            names |= renamed
            yield kind, f"select * replace ('release {number}' as keywords) from ({countries(names)})"


def write_credit_notes(warehouse: Warehouse, schema: str = "billing") -> None:
    """Makes the example's one source that has no contract."""
    warehouse.create_schema(table := Relation(schema, "credit_notes"))
    warehouse.replace_table(table, CREDIT_NOTES)


def plain_twin(ours: Path, plain: Path) -> None:
    """Copies the project without us, with each source as a table, and builds it."""
    shutil.copytree(
        ours, plain, ignore=shutil.ignore_patterns(".breadcrumbs", "breadcrumbs.yml", "landing", "*.duckdb")
    )
    with duckdb.connect(ours / "warehouse.duckdb") as engine:
        engine.execute(f"attach {literal(str(plain / 'warehouse.duckdb'))} as plain")
        for contract in contracts(Project(ours).manifest).values():
            source, names = contract.relation, quote_all(column.name for column in contract.columns)
            engine.execute(f"create schema if not exists plain.{source.schema}")
            engine.execute(
                f"create table plain.{source.label} as select {names} from {source} order by {quote_all(contract.key)}"
            )
    with duckdb.connect(plain / "warehouse.duckdb") as engine:
        write_credit_notes(DuckDBWarehouse(engine))
    cost_of([BIN / "dbt", "build"], plain)


def model_bytes(project: Project, folder: Path) -> int:
    """Counts the blocks that the tables of dbt's models take."""
    with duckdb.connect(folder / "warehouse.duckdb") as engine:
        shared, tables = all_shared(DuckDBWarehouse(engine)), list[Relation]()
        for node in (node for node in project.manifest.built if (node.kind, node.materialized) == ("model", "table")):
            stored = shared.get(node.relation)
            tables += [stored.rows, stored.capsules] if stored else [node.relation]
        return stored_bytes(engine, [table.label for table in tables])


def compare(order_lines: int, folder: Path) -> None:
    ours, plain, release = folder / "ours", folder / "plain", folder / "release.csv"
    write_example(ours, order_lines)
    profile = ours / "profiles.yml"
    profile.write_text(profile.read_text().replace("threads: 2", "threads: 2\n      settings: {memory_limit: 4GB}", 1))
    cost_of([BIN / "breadcrumbs", "run"], ours)
    plain_twin(ours, plain)
    project, costs = Project(ours), {kind: list[tuple[Cost, Cost]]() for kind in KINDS}
    for day, (kind, rows) in enumerate(releases(), 1):
        duckdb.execute(f"copy ({rows}) to {literal(str(release))}")
        deliver(project, "refdata.country", release, dt.date(2025, 11, day))
        with duckdb.connect(plain / "warehouse.duckdb") as engine:
            engine.execute(f"create or replace table refdata.country as {rows}")
        without = cost_of([BIN / "dbt", "build", "--select", "source:refdata.country+"], plain)
        costs[kind].append((cost_of([BIN / "breadcrumbs", "run"], ours), without))
        if day <= len(KINDS):
            cost_of([BIN / "breadcrumbs", "run", "--verify"], ours)
    for kind, target in zip(KINDS, TARGETS.get(order_lines, (None,) * len(KINDS)), strict=True):
        mine, theirs = (min(side) for side in zip(*costs[kind], strict=True))
        report_release(f"{order_lines:,} lines, {kind}", mine, theirs, target)
    report(
        "bytes of the models' tables",
        *(model_bytes(project, side) / MIB for side in (ours, plain)),
        at_most=1.1,
        unit="MiB",
    )
    files = ((side / "warehouse.duckdb").stat().st_size / MIB for side in (ours, plain))
    report("bytes of the whole warehouse, ours with its history", *files, unit="MiB")
    if order_lines == min(TARGETS):
        on_example(ours)  # its explanations are timed here, to spare a second build of this size


if __name__ == "__main__":
    for size in map(int, sys.argv[1:]) if sys.argv[1:] else TARGETS:
        with tempfile.TemporaryDirectory() as temporary:
            compare(size, Path(temporary))
