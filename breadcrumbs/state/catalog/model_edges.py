"""Finds the column edges of any kind of node: from its SQL, from what a pandas asset declares, or else all-to-all."""

import dataclasses
from collections.abc import Mapping, Sequence

from breadcrumbs.declared.manifest import Manifest, Node
from breadcrumbs.errors import UsageError
from breadcrumbs.sql.analysis.column_edges import DIRECT, INDIRECT, ColumnEdges, Edge, column_edges
from breadcrumbs.sql.steps import Query
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.ledger.builds import Record

Inputs = Mapping[str, Sequence[str]]  # the columns of each table that a node reads


def edges_of(manifest: Manifest, node: Node, record: Record, builds: Builds) -> ColumnEdges:
    """Gives a node's column lineage, as it was last built."""
    inputs = {read.name: [column.name for column in read.columns] for read in builds.inputs(record)}
    return node_edges(manifest, node, builds.query(record) if record.sql else None, inputs)


def node_edges(manifest: Manifest, node: Node, query: Query | None, inputs: Inputs) -> ColumnEdges:
    if node.kind == "python" and node.config["asset"]["columns"] is not None:
        return _declared(manifest, node, inputs)
    if query is None or query.opaque:
        python = "it is Python" + (", and declares no `columns`" if node.kind == "python" else "")
        python = "its SQL is not known" if node.entry.get("language") == "sql" else python
        named = {table.name: [column.name for column in table.columns] for table in query.inputs} if query else {}
        everything = all_of({**named, **inputs})
        return ColumnEdges(
            {}, frozenset(), everything, frozenset({*named, *inputs}), False, query.opaque if query else python
        )
    if node.options.get("rollup"):
        from breadcrumbs.sql.tracing.rollup import with_rollup

        query = with_rollup(query, node.options["rollup"], {})
    edges = column_edges(query)
    return _with_change_detection(node, edges) if node.kind == "snapshot" else edges


def all_of(inputs: Inputs) -> frozenset[Edge]:
    return frozenset(Edge(table, name, DIRECT, "TRANSFORMATION") for table, names in inputs.items() for name in names)


def _declared(manifest: Manifest, node: Node, inputs: Inputs) -> ColumnEdges:
    asset = node.config["asset"]
    tables = {argument: manifest.find(name).name for argument, name in asset["inputs"].items()}

    def edge(written: str) -> Edge:
        argument, _, column = written.rpartition(".")
        table = tables.get(argument, argument)
        if table not in tables.values() or (inputs.get(table) and column.lower() not in map(str.lower, inputs[table])):
            raise UsageError(
                f"python_assets: {node.name} names '{written}', which is not a column of one of its inputs."
            )
        return Edge(table, column, DIRECT, "TRANSFORMATION")

    columns = {name: frozenset(map(edge, sources)) for name, sources in asset["columns"].items()}
    return ColumnEdges(columns, frozenset(), all_of(inputs), frozenset(tables.values()))


def _with_change_detection(node: Node, edges: ColumnEdges) -> ColumnEdges:
    """Adds the columns that a dbt snapshot watches, since a change in one adds a row."""
    config = node.config
    watched = config.get("check_cols") if config.get("strategy") == "check" else [config.get("updated_at")]
    key = config.get("unique_key")
    names = [*([key] if isinstance(key, str) else key or ()), *(edges.columns if watched == "all" else watched or ())]
    if not {str(name).lower() for name in names} <= set(map(str.lower, edges.columns)):
        names = list(edges.columns)  # one of them is an expression
    deciding = frozenset(edge._replace(type=INDIRECT, subtype="FILTER") for name in names for edge in edges.of(name))
    return dataclasses.replace(edges, rows=edges.rows | deciding)
