"""Stores `ledger.graphs`: each version of the lineage graph, and the date from which it holds."""

import datetime as dt

from breadcrumbs.engines import Row, Warehouse
from breadcrumbs.lineage.graph import Graph
from breadcrumbs.sql.text import literal
from breadcrumbs.state.ledger.table import LedgerTable
from breadcrumbs.util import clock

GRAPHS = LedgerTable(
    "graphs", graph_id="varchar", target="varchar", effective_from="date", stored_at="timestamp", graph="varchar"
)
NEWEST_FIRST = "order by effective_from desc, stored_at desc"


def store_graph(warehouse: Warehouse, target: str, graph: Graph, effective: dt.date) -> bool:
    """Stores a graph from a date on. Gives False if it is the one that holds on that date already."""
    if [version["graph_id"] for version in versions(warehouse, target, effective)[:1]] == [graph.id]:
        return False
    row = {"graph_id": graph.id, "target": target, "effective_from": effective, "stored_at": clock.now()}
    GRAPHS.append(warehouse, [{**row, "graph": graph.to_text()}])
    return True


def versions(warehouse: Warehouse, target: str, until: dt.date = dt.date.max) -> list[Row]:
    """Lists a target's stored graphs up to a date, newest first."""
    if not warehouse.exists(GRAPHS.relation(warehouse)):
        return []
    listed = f"select graph_id, effective_from, stored_at from {GRAPHS.relation(warehouse)}"
    return warehouse.query(f"{listed} where {_held(target, until)} {NEWEST_FIRST}")


def stored_graph(warehouse: Warehouse, target: str, date: dt.date) -> Graph | None:
    rows = GRAPHS.read(warehouse, f"where {_held(target, date)} {NEWEST_FIRST} limit 1")
    return Graph.from_text(rows[0]["graph"]) if rows else None


def _held(target: str, date: dt.date) -> str:
    return f"target = {literal(target)} and effective_from <= {literal(date)}"
