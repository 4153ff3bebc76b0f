"""Tracing, loading and whole runs on a local Spark server with Delta: `python -m benchmarks.spark [ROWS...]`.

The server has 10 GB, and each side is timed once. These are the floors: each mention of a Delta table starts a job of
about 0.15 s, and a commit takes 0.2 to 0.9 s; a capsule on each row makes a write 3.5 times slower; and a patch's keys
lie in every file, so its `MERGE` passes over none.
"""

import datetime as dt
import os
import shutil
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb

from benchmarks.load import BUILD, deliver_series, new_project, report_bytes, timed_load, write_csv
from benchmarks.measure import best_of, cost_of, report, seconds
from benchmarks.scoped import BIN, KINDS, releases, write_credit_notes
from breadcrumb_assets.example import write_example
from breadcrumbs.deliveries import deliver, load_pending
from breadcrumbs.engines import Native, Warehouse
from breadcrumbs.engines.spark import jars, server
from breadcrumbs.project import Project
from breadcrumbs.sql import capsule
from breadcrumbs.sql.steps import Table, parse
from breadcrumbs.sql.text import Relation, literal, quote_all
from breadcrumbs.sql.tracing import Provenance, trace
from breadcrumbs.state.history.contract import contracts
from breadcrumbs.state.history.store import TABLES as HISTORY

TABLES = {
    "sale": "select id, id % 5000 as shop_id, cast(id % 997 as decimal(9,2)) as amount, "
    "concat('n', id) as note from range({})",
    "shop": "select id as shop_id, concat('shop ', id) as name from range(5000)",
}
JOIN = (
    "select sale.id, sale.amount, sale.note, shop.name{} from bench.sale join bench.shop on shop.shop_id = sale.shop_id"
)
AGGREGATE = "select shop_id, sum(amount) as total, count(*) as sales from bench.sale group by shop_id"
TARGETS = (0.25, 0.6, 1.4)  # for each kind of release, at 10M order lines
SERIES_ROWS = 10_000
FED = "source:refdata.country+"
PLAIN_SCHEMAS = "{% macro generate_schema_name(name, node) %}plain_{{ name or target.schema }}{% endmacro %}"


def tracing(warehouse: Warehouse, rows: int) -> None:
    tables, inputs = {}, {}
    for name, sql in TABLES.items():
        relation, tag, route = (
            Relation("bench", name),
            f"bench.{name}@2025-01-01#1",
            capsule.source_route(f"bench.{name}"),
        )
        stamp = warehouse.translate(capsule.constant_capsule([tag], route, BUILD))
        warehouse.create_schema(relation)
        warehouse.replace_table(relation, Native(f"select *, {stamp} as trace from ({sql.format(rows)})"))
        tables[name] = Table(name, relation, (warehouse.columns(relation) or [])[:-1], ("trace",))
        inputs[name] = Provenance([tag], [route], certain=True)
    join, aggregate = (
        trace(parse(sql, "spark", lambda relation: tables.get(relation.name)), inputs, BUILD)
        for sql in (JOIN.format(""), AGGREGATE)
    )
    tags = [tag for provenance in inputs.values() for tag in provenance.tags]
    constant = warehouse.translate(capsule.constant_capsule(tags, (join.routes or ())[0], BUILD))
    pairs = {
        "traced join / constant capsule": (join.sql, JOIN.format(f", {constant} as trace")),
        "traced aggregate / plain": (aggregate.sql, AGGREGATE),
    }
    for label, forms in pairs.items():
        ours, baseline = best_of(
            3, *(partial(warehouse.replace_table, Relation("bench", "result"), Native(sql)) for sql in forms)
        )
        report(f"{rows:,} rows, {label}", ours, baseline, at_most=1.15)


def loading(project: Project, rows: int) -> None:
    first, second = (write_csv(project.dir / f"{release}.csv", rows, release) for release in (0, 1))
    times = [timed_load(project, number, file, f"item{rows}") for number, file in enumerate((first, second), 1)]
    with project.warehouse() as warehouse:
        warehouse.run(f"create table bench.csv{rows} using csv options (path '{first}', header true, inferSchema true)")
        bare = seconds(
            lambda: warehouse.replace_table(Relation("bench", "result"), Native(f"select * from bench.csv{rows}"))
        )
    report(f"{rows:,} rows, first load / CSV to a Delta table", times[0], bare, at_most=2)
    report(f"{rows:,} rows, 1% changed / the same", times[1], bare, at_most=3)


def history_bytes(project: Project) -> None:
    """So many loads would take Spark an hour. DuckDB does them, and its tables are written as Delta compacts them."""
    local, sizes = deliver_series(new_project(project.dir / "series"), SERIES_ROWS, 200), {}
    with local.warehouse() as source, project.warehouse() as warehouse:
        for kind in HISTORY:
            file, table = project.dir / f"{kind}.parquet", Relation("bench", kind)
            source.execute(f"copy src.item__{kind} to {literal(str(file))}")
            warehouse.create_schema(table)
            warehouse.replace_table(table, Native(f"select * from parquet.`{file}`"))
            sizes[kind] = int(warehouse.run(f"describe detail {table.label}")[0]["sizeInBytes"])
    report_bytes(sizes)


def copy_source(warehouse: Warehouse, project: Project, dataset: str) -> None:
    contract = contracts(project.manifest)[dataset]
    copy = Relation(f"plain_{contract.relation.schema}", contract.relation.name)
    names = quote_all(column.name for column in contract.columns)
    warehouse.create_schema(copy)
    warehouse.replace_table(copy, f"select {names} from {contract.relation}")


def plain_twin(project: Project, plain: Path) -> None:
    """Copies the project without us, into schemas of its own, with each source as a table."""
    shutil.copytree(project.dir, plain, ignore=shutil.ignore_patterns(".breadcrumbs", "breadcrumbs.yml", "landing"))
    (plain / "macros" / "generate_schema_name.sql").write_text(PLAIN_SCHEMAS)
    for file in (plain / "models" / "sources").glob("*.yml"):
        named = f"  - name: {file.stem}\n"
        file.write_text(file.read_text().replace(named, f"{named}    schema: plain_{file.stem}\n", 1))
    with project.warehouse() as warehouse:
        for dataset in contracts(project.manifest):
            copy_source(warehouse, project, dataset)
        write_credit_notes(warehouse, "plain_billing")


def whole_runs(folder: Path, order_lines: int) -> None:
    """Times `breadcrumbs run` after each kind of release of the example, and plain dbt on what that release feeds."""
    ours, plain, release = folder / "ours", folder / "plain", folder / "release.csv"
    run: list[str | Path] = [BIN / "breadcrumbs", "run", "--target", "spark"]
    write_example(ours, order_lines, "spark")
    project = Project(ours, "spark")
    with project.warehouse() as warehouse:  # without the checks of a run, which would only lengthen the wait
        for dataset in contracts(project.manifest):
            load_pending(project, warehouse, dataset, "bench")
    cost_of(run, ours)
    plain_twin(project, plain)
    cost_of([BIN / "dbt", "run", "--target", "spark", "--exclude", FED], plain)
    costs = {}
    for day, (kind, rows) in enumerate(islice(releases(), len(KINDS)), 1):
        duckdb.execute(f"copy ({rows}) to {literal(str(release))}")
        deliver(project, "refdata.country", release, dt.date(2025, 11, day))
        costs[kind] = cost_of(run, ours)
    theirs = cost_of([BIN / "dbt", "build", "--target", "spark", "--select", FED], plain)  # the same after any release
    for (kind, mine), target in zip(costs.items(), TARGETS, strict=True):
        report(f"{order_lines:,} lines, {kind}", mine.seconds, theirs.seconds, at_most=target)


@contextmanager
def delta_server(folder: Path) -> Iterator[dict[str, Any]]:
    """Runs a local server with Delta, and gives a dbt target for it. The example's `spark` target leads there too."""
    with socket.socket() as probe:
        probe.bind((server.HOST, 0))
        port = probe.getsockname()[1]
    os.environ.update(SPARK_THRIFT_HOST=server.HOST, SPARK_THRIFT_PORT=str(port))
    settings = server.with_delta(jars.fetch_jars(folder)) | {"spark.driver.memory": "10g"}
    with server.local_server(folder / "server", port, settings):
        yield {"type": "spark", "method": "thrift", "host": server.HOST, "port": port}


def measure(rows: int, folder: Path) -> None:
    with delta_server(folder) as target:
        whole_runs(folder, rows)
        project = new_project(folder / "project", target)
        with project.warehouse() as warehouse:
            tracing(warehouse, rows // 5)
        loading(project, rows)
        history_bytes(project)


def main(sizes: list[int]) -> None:
    if lack := server.missing():
        print(f"Skipped. {lack}")
        return
    for rows in sizes:
        with tempfile.TemporaryDirectory() as scratch:
            measure(rows, Path(scratch))


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [10**7])
