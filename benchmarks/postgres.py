"""Whole commands on a PostgreSQL server of its own: a release against plain dbt, and a first load against COPY.

The server has 2 GB of shared buffers, and plain dbt builds in another of its databases. The load is timed once.
"""

import datetime as dt
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import duckdb
import yaml

from benchmarks.load import COLUMNS, deliver_series, new_project, report_bytes, timed_load, write_csv
from benchmarks.measure import Cost, cost_of, report, report_release, seconds
from benchmarks.postgres_server import Server, postgres_server
from benchmarks.scoped import BIN, KINDS, releases, write_credit_notes
from breadcrumb_assets.example import play_loader, write_example
from breadcrumbs.deliveries import deliver
from breadcrumbs.project import Project
from breadcrumbs.sql.text import literal, quote_all
from breadcrumbs.state.history.contract import contracts
from breadcrumbs.state.history.store import TABLES

ORDER_LINES, SERIES_ROWS = 2_000_000, 10_000
TARGETS = (0.2, 0.4, 1.25)
SETTINGS = "-c shared_buffers=2GB -c work_mem=128MB -c max_wal_size=8GB"


def psql(target: dict[str, Any], *commands: str) -> list[str]:
    place = f"host={target['host']} port={target['port']} dbname={target['dbname']} user=admin"
    return ["psql", "--set=ON_ERROR_STOP=1", place, "--command=set role team", *(f"--command={c}" for c in commands)]


def use(folder: Path, target: dict[str, Any]) -> None:
    (folder / "profiles.yml").write_text(yaml.safe_dump({"wholesaler": {"target": "on", "outputs": {"on": target}}}))


def plain_twin(ours: Path, plain: Path, server: Server) -> dict[str, Any]:
    """Copies the project without us, with each source as a table in another database, and builds it."""
    shutil.copytree(ours, plain, ignore=shutil.ignore_patterns(".breadcrumbs", "breadcrumbs.yml", "landing"))
    project, rows = Project(ours), plain / "rows.csv"
    use(plain, target := server.new_database())
    for contract in contracts(project.manifest).values():
        table, names = contract.relation.label, quote_all(column.name for column in contract.columns)
        copied = f"\\copy (select {names} from {table} order by {quote_all(contract.key)}) to {rows}"
        cost_of(psql(project.connection, copied), plain)
        columns = ", ".join(f"{column.name} {column.type}" for column in contract.columns)
        made = f"create schema if not exists {contract.relation.schema}; create table {table} ({columns})"
        cost_of(psql(target, made, f"\\copy {table} from {rows}", f"vacuum analyze {table}"), plain)
    with Project(plain).warehouse() as warehouse:
        write_credit_notes(warehouse)
    cost_of([BIN / "dbt", "build"], plain)
    return target


def compare_releases(server: Server, folder: Path, order_lines: int) -> None:
    ours, plain, release = folder / "ours", folder / "plain", folder / "release.csv"
    write_example(ours, order_lines)
    use(ours, own := server.new_database())
    play_loader(Project(ours))
    cost_of([BIN / "breadcrumbs", "run"], ours)
    theirs, costs = plain_twin(ours, plain, server), {kind: list[tuple[Cost, Cost]]() for kind in KINDS}
    for day, (kind, rows) in enumerate(releases(), 1):
        duckdb.execute(f"copy ({rows}) to {literal(str(release))}")
        deliver(Project(ours), "refdata.country", release, dt.date(2025, 11, day))
        cost_of(psql(theirs, "truncate refdata.country", f"\\copy refdata.country from {release} csv header"), plain)
        for target in (own, theirs):  # what the server would get round to between two releases
            cost_of(psql(target, "reset role", "vacuum analyze", "checkpoint"), plain)
        without = cost_of([BIN / "dbt", "build", "--select", "source:refdata.country+"], plain)
        costs[kind].append((cost_of([BIN / "breadcrumbs", "run"], ours), without))
    cost_of([BIN / "breadcrumbs", "run", "--verify"], ours)
    for kind, at_most in zip(KINDS, TARGETS, strict=True):
        mine, baseline = (min(side) for side in zip(*costs[kind], strict=True))
        report_release(f"{order_lines:,} lines, {kind}", mine, baseline, at_most)


def compare_load(server: Server, folder: Path, rows: int) -> None:
    target, file = server.new_database(), write_csv(folder / "first.csv", rows, 0)
    columns = ", ".join(f"{name} {kind.replace('string', 'text')}" for name, kind in COLUMNS.items())
    copying = psql(target, f"create table bare ({columns})", f"\\copy bare from {file} csv header", "drop table bare")
    bare = min(seconds(lambda: cost_of(copying, folder)) for _ in range(2))
    report(
        f"{rows:,} rows, first load / COPY", timed_load(new_project(folder / "load", target), 1, file), bare, at_most=4
    )


def history_bytes(server: Server, folder: Path) -> None:
    with deliver_series(new_project(folder / "series", server.new_database()), SERIES_ROWS, 200).warehouse() as stored:
        report_bytes({kind: stored.value(f"select pg_total_relation_size('src.item__{kind}')") for kind in TABLES})


if __name__ == "__main__":
    size = int(sys.argv[1]) if sys.argv[1:] else ORDER_LINES
    with tempfile.TemporaryDirectory() as temporary, postgres_server(SETTINGS) as running:
        compare_load(running, Path(temporary), size)
        compare_releases(running, Path(temporary), size)
        history_bytes(running, Path(temporary))
