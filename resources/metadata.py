"""Describes a table for a materialization. Counts are numbers, so that Dagster plots them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import quote

import dagster as dg

from breadcrumb_resources.findings import Table
from breadcrumbs.lineage import render
from breadcrumbs.runs.compare.drift import in_words
from breadcrumbs.sql.analysis.column_edges import ColumnEdges
from breadcrumbs.sql.text import Column
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.journal import Delivery

MAX_CAPSULES = 50  # listed; `capsule_count` has them all
COUNTS = ("source", "good", "quarantined", "dropped")
CHANGES = ("added", "changed", "removed")


def of_record(record: Record, explorer_url: str) -> dict[str, Any]:
    capsules = record.capsules or ()
    listed = [{key: value for key, value in capsule.items() if key != "present"} for capsule in capsules[:MAX_CAPSULES]]
    capsule_column = [Column(record.capsule, "capsule")] if record.capsule else []
    values = {
        "action": record.action,
        "reason": record.reason or None,
        "dagster/row_count": record.row_count,
        "rows_added": record.rows_added,
        "rows_changed": record.rows_changed,
        "rows_removed": record.rows_removed,
        "cut": str(record.cut),
        "src_set": dg.MetadataValue.json(list(record.verified_for)),
        "prov_hash": record.verified_hash,
        "build": dg.MetadataValue.json({name: listed[0].get(name) for name in _BUILD}) if listed else None,
        "capsule_count": len(capsules) if record.capsules is not None else None,
        "capsules": dg.MetadataValue.json(listed) if listed else None,
        "generation": record.generation,
        "opaque": record.opaque,
        "explorer": dg.MetadataValue.url(f"{explorer_url}/#/table/{quote(record.name, safe='')}"),
        **of_table(record.relation.label, [*record.columns, *capsule_column]),
    }
    return {name: value for name, value in values.items() if value is not None}


_BUILD = ("run_id", "code_ref", "version", "ts")


def of_table(label: str, columns: Sequence[Column]) -> dict[str, Any]:
    schema = dg.TableSchema([dg.TableColumn(column.name, column.type) for column in columns])
    return {"dagster/table_name": label, "dagster/column_schema": schema}


def of_stage(table: Table | None, deliveries: Iterable[Delivery] = ()) -> dict[str, Any]:
    """Describes a landing, quarantine, SCD2 or PIT asset."""
    size = {} if table is None or table.rows is None else {"dagster/row_count": table.rows}
    return {**of_deliveries(deliveries), **(of_table(table.label, table.columns) if table else {}), **size}


def of_deliveries(deliveries: Iterable[Delivery]) -> dict[str, Any]:
    """Adds up the deliveries' counts."""
    found = list(deliveries)
    return {f"{name}_count": sum(getattr(delivery, name) or 0 for delivery in found) for name in COUNTS}


def of_capture(capture: Delivery, *, is_new: bool) -> dict[str, Any]:
    """Gives a capture's counts. One that is shown again has changed nothing more, and is plotted so."""
    changes = {f"rows_{name}": getattr(capture, name) if is_new else 0 for name in CHANGES}
    return {"tag": capture.tag, **of_deliveries([capture]), **changes, "run_id": capture.run_id}


def of_drift(record: Record) -> dict[str, Any]:
    """Says how an incremental model differs from its full refresh."""
    if record.drift is None:
        return {"drift": "unchecked"}
    said = in_words(record.drift) if record.has_drifted else "none"
    return {"drift": said, "drifted_rows": sum(record.drift.values())}


def of_lineage(inputs: Mapping[str, Iterable[tuple[dg.AssetKey, str, str]]], complete: bool) -> dict[str, Any]:
    """Gives column lineage, from each input's asset, column and edge type. Dagster stores the first form only."""
    rows = [(column, *edge) for column, edges in inputs.items() for edge in sorted(set(edges))]
    direct: dict[str, set[dg.TableColumnDep]] = {column: set() for column in inputs}
    for column, asset, read, _ in rows:
        direct[column].add(dg.TableColumnDep(asset, read))
    return {
        "dagster/column_lineage": dg.TableColumnLineage({column: list(deps) for column, deps in direct.items()}),
        "column_lineage": markdown_table(
            ("column", "from", "how"),
            [(column, f"{'/'.join(asset.path)}.{read}", how) for column, asset, read, how in rows],
        ),
        "column_lineage_is_complete": complete,
    }


def edge_words(edges: ColumnEdges, column: str) -> Iterable[tuple[str, str, str]]:
    return ((edge.table, edge.column, f"{edge.type} {edge.subtype}".lower()) for edge in edges.of(column))


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> dg.MetadataValue:
    return dg.MetadataValue.md(render.markdown_table(header, rows))
