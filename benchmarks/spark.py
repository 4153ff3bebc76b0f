"""Tracing and loading on a local Spark server: `python -m benchmarks.spark [ROWS...]`."""

import socket
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.load import BUILD, new_project, timed_load, write_csv
from benchmarks.measure import best_of, report, seconds
from breadcrumbs import capsule
from breadcrumbs.project import Project
from breadcrumbs.sqltext import Relation
from breadcrumbs.steps import Table, parse
from breadcrumbs.tracing import Provenance, trace
from breadcrumbs.warehouse import Warehouse, spark_server

TABLES = {
    "sale": "select id, id % 5000 as shop_id, cast(id % 997 as decimal(9,2)) as amount, "
    "concat('n', id) as note from range({})",
    "shop": "select id as shop_id, concat('shop ', id) as name from range(5000)",
}
JOIN = (
    "select sale.id, sale.amount, sale.note, shop.name{} from bench.sale join bench.shop on shop.shop_id = sale.shop_id"
)
AGGREGATE = "select shop_id, sum(amount) as total, count(*) as sales from bench.sale group by shop_id"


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
        warehouse.replace_table(relation, f"select *, {stamp} as trace from ({sql.format(rows)})")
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
            7, *(partial(warehouse.replace_table, Relation("bench", "result"), sql) for sql in forms)
        )
        report(f"{rows:,} rows, {label}", ours, baseline, at_most=1.15)


def loading(project: Project, rows: int) -> None:
    first, second = (write_csv(project.dir / f"{release}.csv", rows, release) for release in (0, 1))
    times = [timed_load(project, number, file, f"item{rows}") for number, file in enumerate((first, second), 1)]
    with project.warehouse() as warehouse:
        warehouse.run(f"create table bench.csv{rows} using csv options (path '{first}', header true, inferSchema true)")
        bare = seconds(lambda: warehouse.replace_table(Relation("bench", "result"), f"select * from bench.csv{rows}"))
    report(f"{rows:,} rows, first load / CSV to a Parquet table", times[0], bare)
    report(f"{rows:,} rows, 1% changed / the same", times[1], bare)


def main(sizes: list[int]) -> None:
    if lack := spark_server.missing():
        print(f"Skipped. {lack}")
        return
    with socket.socket() as probe:
        probe.bind((spark_server.HOST, 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as scratch, spark_server.local_server(Path(scratch, "server"), port):
        target = {"type": "spark", "method": "thrift", "host": spark_server.HOST, "port": port}
        project = new_project(Path(scratch, "project"), target)
        with project.warehouse() as warehouse:
            tracing(warehouse, 2 * sizes[0])
        timed_load(project, 1, write_csv(project.dir / "warm.csv", 1000, 0), "warm")
        for rows in sizes:
            loading(project, rows)


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [10**6, 10**7])
