"""Explains a cell with what the ledger says was built: the SQL that ran, and the snapshots it read."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from breadcrumbs.capsule import dataset_of
from breadcrumbs.catalog.builds import Builds
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.explain.cell import Cell, Rebuilt
from breadcrumbs.explain.explanation import Explanation
from breadcrumbs.explain.integrity import Integrity
from breadcrumbs.explain.model_gaps import builds_behind, path_gaps
from breadcrumbs.explain.origin import Origin, Source
from breadcrumbs.explain.search import Gap
from breadcrumbs.explain.workspace import Workspace
from breadcrumbs.history.contract import Contract, contracts
from breadcrumbs.history.store import Store, listed
from breadcrumbs.ledger.builds import UNFINISHED, Record
from breadcrumbs.ledger.closes import sealed_in
from breadcrumbs.steps import Table
from breadcrumbs.warehouse import Warehouse


def generation(builds: Builds, record: Record) -> str:
    """Changes whenever the relation's rows may have. A view's rows change with its inputs'."""
    inputs = sorted(builds.basis(record).items()) if record.is_view else []
    return hashlib.sha256(repr((record.generation, record.finished, inputs)).encode()).hexdigest()[:16]


def explain_cell(workspace: Workspace, cell: Cell, *, mask_pii: bool = False) -> Explanation:
    warehouse = workspace.warehouse
    builds = Builds.read(warehouse)
    record = workspace.find(builds, cell.model, cell.schema)
    if cell.generation not in (None, generation(builds, record)):
        raise Rebuilt(f"{record.name} has been rebuilt since the cell was chosen. Choose it again.")
    stale = builds.behind(record)
    if not stale and not cell.schema and record.kind != "source":
        stale = workspace.stale(_reads_observed(builds, record)).get(record.name)
    # After a failed build the table still holds what the last good one wrote.
    shown = builds if record.finished else Builds.read(warehouse, f"action not in ({listed(UNFINISHED)})")
    built, table = shown.get(record.relation), shown.table(record.relation)
    if built is None or table is None:
        raise BreadcrumbsError(f"{record.name} has no rows to explain: {stale or record.reason}.")
    build = {
        "run_id": built.built_by,
        "generation": generation(builds, record),
        "verified_for": list(shown.tags(built)),
        "sql": built.sql,
        "stale": stale,
    }

    def origins(read: Table) -> Origin:
        if stale:
            return Origin(read, gap=f"it is stale: {stale}")
        return _origin(workspace, builds, read)

    def known_gaps() -> Iterable[Gap]:
        close = sealed_in(warehouse, record.relation.schema) if cell.schema else None
        return () if stale else path_gaps(builds, record, Integrity(workspace, builds, close))

    return Explanation(warehouse, origins, table, cell, build=build, mask_pii=mask_pii, known_gaps=known_gaps)


def _reads_observed(builds: Builds, record: Record) -> bool:
    return any(one.kind == "source" and not one.contract for one in builds_behind(builds, record))


def _origin(workspace: Workspace, builds: Builds, table: Table) -> Origin:
    record = builds.get(table.relation)
    assert record is not None  # the table came from it
    if record.kind in ("source", "seed"):
        return Origin(table, _source(workspace, record))
    if behind := builds.behind(record):
        return Origin(table, gap=f"it is stale: {behind}")
    if record.kind == "python" or record.sql is None:
        return Origin(table, gap="it is computed in Python")
    if record.keeps_history:
        return Origin(table, gap=f"its rows come from earlier runs too ({record.materialized})")
    query = builds.query(record, lambda sql: [next(iter(row.values())) for row in workspace.warehouse.run(sql)])
    return Origin(table, query=query) if query.output else Origin(table, gap=f"its SQL has {query.opaque}")


def _source(workspace: Workspace, record: Record) -> Source:
    tag = next(iter(record.verified_for), None)
    dataset = dataset_of(tag) if tag else record.name
    if record.kind == "seed":
        seeds = (node for node in workspace.manifest.nodes.values() if (node.kind, node.name) == ("seed", record.name))
        return Source(dataset, tag, file=next((node.entry["original_file_path"] for node in seeds), None))
    if not record.contract:
        return Source(dataset, tag)
    contract = contracts(workspace.manifest).get(record.name)
    if contract is None:
        return Source(dataset, tag, sk=record.hidden[0])
    key = contract.key if {column.name for column in record.columns} >= set(contract.key) else ()
    return Source(
        dataset, tag, key, record.hidden[0], deliveries=partial(_deliveries, workspace.warehouse, contract, record)
    )


def _deliveries(
    warehouse: Warehouse, contract: Contract, record: Record, keys: Sequence[Any]
) -> Mapping[Any, Mapping[str, Any]]:
    versions = Store.open(warehouse, contract, record.position).read("versions", record.position)
    rows = warehouse.query(f"select sk, snapshot, file, line from {versions} as v where sk in ({listed(keys)})")
    return {row["sk"]: row for row in rows}
