"""Explains a project's cells with what the ledger says was built: the SQL that ran, and the snapshots it read."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from breadcrumbs.build.places import place
from breadcrumbs.build.staleness import stale_models
from breadcrumbs.capsule import dataset_of
from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.explain.cell import Cell, Rebuilt
from breadcrumbs.explain.explanation import Explanation
from breadcrumbs.explain.holding import Holding, Source
from breadcrumbs.explain.integrity import Integrity
from breadcrumbs.explain.path import builds_behind, path_gaps
from breadcrumbs.explain.search import Gap
from breadcrumbs.history.contract import Contract, contracts
from breadcrumbs.history.store import Store, listed
from breadcrumbs.ledger.builds import UNFINISHED, Builds, Record
from breadcrumbs.ledger.closes import schema_named, sealed_in
from breadcrumbs.manifest import unknown
from breadcrumbs.steps import Table
from breadcrumbs.warehouse import Warehouse

if TYPE_CHECKING:
    from breadcrumbs.project import Project


def explain(project: "Project", cell: Cell, *, mask_pii: bool = False) -> dict[str, Any]:
    with project.warehouse(read_only=True) as warehouse:  # noqa: SIM117
        with open_explanation(project, warehouse, cell, mask_pii=mask_pii) as explanation:
            return explanation.answer()


def generation(builds: Builds, record: Record) -> str:
    """Changes whenever the relation's rows may have. A view's rows change with its inputs'."""
    inputs = sorted(builds.basis(record).items()) if record.is_view else []
    return hashlib.sha256(repr((record.generation, record.finished, inputs)).encode()).hexdigest()[:16]


def open_explanation(project: "Project", warehouse: Warehouse, cell: Cell, *, mask_pii: bool = False) -> Explanation:
    builds = Builds.read(warehouse)
    record = _find(project, warehouse, builds, cell)
    if cell.generation not in (None, generation(builds, record)):
        raise Rebuilt(f"{record.name} has been rebuilt since the cell was chosen. Choose it again.")
    stale = builds.behind(record)
    if not stale and not cell.schema and record.kind != "source":
        stale = stale_models(project, warehouse, scan=_reads_observed(builds, record)).get(record.name)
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

    def holdings(read: Table) -> Holding:
        if stale:
            return Holding(read, gap=f"it is stale: {stale}")
        return _holding(project, warehouse, builds, read)

    def known_gaps() -> Iterable[Gap]:
        close = sealed_in(warehouse, record.relation.schema) if cell.schema else None
        return () if stale else path_gaps(builds, record, Integrity(project, warehouse, builds, close))

    return Explanation(warehouse, holdings, table, cell, build=build, mask_pii=mask_pii, known_gaps=known_gaps)


def _find(project: "Project", warehouse: Warehouse, builds: Builds, cell: Cell) -> Record:
    if cell.schema:
        # Not through the manifest: a close outlives the models that made it.
        schema = schema_named(warehouse, cell.schema)
        held = [record for record in builds if record.relation.schema.lower() == schema]
        if not held:
            raise unknown("replay or close schema", cell.schema, {record.relation.schema for record in builds})
        named = (r for r in held if cell.model.lower() in (r.name.lower(), r.relation.name.lower()))
        if record := next(named, None):
            return record
        raise unknown(f"model in {cell.schema} named", cell.model, [record.name for record in held])
    node = project.manifest.find(cell.model)
    if record := builds.get(place(project, node)):
        return record
    if node.materialized == "ephemeral":
        raise UsageError(f"{node.name} is ephemeral, so it has no rows of its own. Explain a model that reads it.")
    raise BreadcrumbsError(f"{node.name} has not been built. Run `breadcrumbs run` first.")


def _reads_observed(builds: Builds, record: Record) -> bool:
    return any(one.kind == "source" and not one.contract for one in builds_behind(builds, record))


def _holding(project: "Project", warehouse: Warehouse, builds: Builds, table: Table) -> Holding:
    record = builds.get(table.relation)
    assert record is not None  # the table came from it
    if record.kind in ("source", "seed"):
        return Holding(table, _source(project, warehouse, record))
    if behind := builds.behind(record):
        return Holding(table, gap=f"it is stale: {behind}")
    if record.kind == "python" or record.sql is None:
        return Holding(table, gap="it is computed in Python")
    if record.keeps_history:
        return Holding(table, gap=f"its rows come from earlier runs too ({record.materialized})")
    query = builds.query(record, lambda sql: [next(iter(row.values())) for row in warehouse.run(sql)])
    return Holding(table, query=query) if query.output else Holding(table, gap=f"its SQL has {query.opaque}")


def _source(project: "Project", warehouse: Warehouse, record: Record) -> Source:
    tag = next(iter(record.verified_for), None)
    dataset = dataset_of(tag) if tag else record.name
    if record.kind == "seed":
        seeds = (node for node in project.manifest.nodes.values() if (node.kind, node.name) == ("seed", record.name))
        return Source(dataset, tag, file=next((node.entry["original_file_path"] for node in seeds), None))
    if not record.contract:
        return Source(dataset, tag)
    contract = contracts(project.manifest).get(record.name)
    if contract is None:
        return Source(dataset, tag, sk=record.hidden[0])
    key = contract.key if {column.name for column in record.columns} >= set(contract.key) else ()
    return Source(dataset, tag, key, record.hidden[0], deliveries=partial(_deliveries, warehouse, contract, record))


def _deliveries(
    warehouse: Warehouse, contract: Contract, record: Record, keys: Sequence[Any]
) -> Mapping[Any, Mapping[str, Any]]:
    versions = Store.open(warehouse, contract, record.position).read("versions", record.position)
    rows = warehouse.query(f"select sk, snapshot, file, line from {versions} as v where sk in ({listed(keys)})")
    return {row["sk"]: row for row in rows}
