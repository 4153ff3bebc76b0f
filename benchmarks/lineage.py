"""The graph of 1,000 models against sqlglot's lineage at its fastest, and a walk of the stored graph."""

import duckdb
from sqlglot.lineage import lineage

from benchmarks.generated_project import COLUMNS, SOURCES, models
from benchmarks.measure import best_of, report
from breadcrumbs.declared.manifest import Manifest
from breadcrumbs.engines.duckdb.engine import DuckDBWarehouse
from breadcrumbs.lineage.assemble import assemble
from breadcrumbs.lineage.blast import blast
from breadcrumbs.lineage.graph import Graph
from breadcrumbs.lineage.stored_graphs import store_graph, stored_graph
from breadcrumbs.lineage.tables import TableGraph
from breadcrumbs.util import clock


def entry(name: str, kind: str, inputs: list[str]) -> dict[str, object]:
    names = dict.fromkeys(("unique_id", "name", "alias", "identifier"), name)
    placed: dict[str, object] = {
        "source_name": "raw",
        "schema": "main",
        "database": None,
        "columns": {column: {} for column in COLUMNS},
    }
    config = {"materialized": "table"} if kind == "model" else {}
    return {**names, **placed, "resource_type": kind, "depends_on": {"nodes": inputs}, "config": config}


def main() -> None:
    generated = models(1_000)
    sql = {
        name: text.format(**{slot: f"main.{read}" for slot, read in zip("ab", inputs, strict=False)})
        for name, (text, inputs) in generated.items()
    }
    data = {
        "sources": {f"s{n}": entry(f"s{n}", "source", []) for n in range(SOURCES)},
        "nodes": {name: entry(name, "model", inputs) for name, (_, inputs) in generated.items()},
    }

    def ours() -> Graph:
        return assemble(TableGraph(Manifest(data), "duckdb", sql, {}))

    def by_sqlglot() -> None:
        for name, (_, inputs) in generated.items():
            schema = {"main": {read: dict.fromkeys(COLUMNS, "varchar") for read in inputs}}
            lineage(None, sql[name], schema, dialect="duckdb", trim_selects=False, copy=False)  # every column at once

    building, baseline = best_of(2, ours, by_sqlglot)
    report("graph of 1,000 models over sqlglot.lineage for each model", building, baseline, at_most=1)

    warehouse = DuckDBWarehouse(duckdb.connect())
    store_graph(warehouse, "dev", ours(), clock.today())

    def walk(name: str) -> int:
        graph = stored_graph(warehouse, "dev", clock.today())
        return len(blast(graph, [name]).impacted) if graph else 0

    for name in ("raw.s0.note", "raw.s0.id"):
        [walking] = best_of(3, lambda name=name: walk(name))  # type: ignore[misc]
        report(
            f"reading the stored graph and walking to {walk(name):,} nodes, over building it",
            walking,
            building,
            at_most=0.05,
        )


if __name__ == "__main__":
    main()
